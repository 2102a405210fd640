timeout --signal KILL 60 python program.py
