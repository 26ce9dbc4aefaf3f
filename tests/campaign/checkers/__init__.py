"""What must hold under any schedule. The workloads tell these what they do and see."""
