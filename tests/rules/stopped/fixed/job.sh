mpirun --timeout 60 -np 1 python program.py
