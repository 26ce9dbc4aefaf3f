"""Seeded fault schedules in full mode: faults first, and then a healed network that must work.

python -m tests.campaign --schedules 100000    the campaign, on all cores
python -m tests.campaign --seed 17             one schedule again, with what it holds
python -m tests.campaign.plant                 shows that it catches planted bugs
"""
