mpirun --timeout 8 -np 1 python program.py
