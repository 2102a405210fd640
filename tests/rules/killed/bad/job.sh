timeout --signal KILL 8 python program.py
