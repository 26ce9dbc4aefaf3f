"""Programs for a `Cluster`. Each has these methods:

connect()        sets up whatever it lacks, as far as the hosts are there
post(last)       starts a round, and tasks that see it through. The last uses every session
check_at_last()  when all those tasks have ended, on a healed network
close()          closes what it has made, but for its sessions
"""
