// Waits for a message that nobody sends.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int value;
    MPI_Init(NULL, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // receives
}
