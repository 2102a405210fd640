# The program is tests/legion_program/plasma.cc.
./plasma -ll:cpu 4 -steps 8 -fault share -lg:prof 1 -lg:prof_logfile prof_%.gz -lg:prof_no_critical_paths
