"""What this machine offers plait, and what to change for speed. Nothing here is public.

`probe` fills in a `Machine`, and `advice` judges one without touching the system.
"""
