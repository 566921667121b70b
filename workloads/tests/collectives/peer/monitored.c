/* Runs collectives under Open MPI and prints what its monitoring component counts.
 *
 * Each line of the file in argv[1] is a call: name, ranks, root, elements, and whether the blocks of
 * the v-forms are ragged. Each line printed is: call number, sender, receiver, messages, bytes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 8 };

/* Messages and bytes, by receiver. */
static unsigned long sent[2][RANKS];

/* The monitoring component reports every send here. Its own version keeps only totals for the run. */
void mca_common_monitoring_record_pml(int to, size_t bytes, int tag) {
    sent[0][to] += 1;
    sent[1][to] += bytes;
}

static void call(const char *name, MPI_Comm comm, int root, int n, int ragged) {
    int me, size, own[RANKS], out[RANKS], in[RANKS], at[RANKS];
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &size);
    for (int i = 0; i < size; i++) {
        own[i] = n * (ragged ? (i + 1) % 4 : 1);
        out[i] = n * (ragged ? (me + 2 * i) % 3 : 1);
        in[i] = n * (ragged ? (i + 2 * me) % 3 : 1);
        at[i] = 3 * n * i;
    }
    int *a = calloc(3 * (size_t)n * size + 1, sizeof(int)), *b = calloc(3 * (size_t)n * size + 1, sizeof(int));
#define IS(word) (strcmp(name, word) == 0)
    if IS("allgather") MPI_Allgather(a, n, MPI_INT, b, n, MPI_INT, comm);
    else if IS("allgatherv") MPI_Allgatherv(a, own[me], MPI_INT, b, own, at, MPI_INT, comm);
    else if IS("allreduce") MPI_Allreduce(a, b, n, MPI_INT, MPI_SUM, comm);
    else if IS("alltoall") MPI_Alltoall(a, n, MPI_INT, b, n, MPI_INT, comm);
    else if IS("alltoallv") MPI_Alltoallv(a, out, at, MPI_INT, b, in, at, MPI_INT, comm);
    else if IS("barrier") MPI_Barrier(comm);
    else if IS("bcast") MPI_Bcast(a, n, MPI_INT, root, comm);
    else if IS("exscan") MPI_Exscan(a, b, n, MPI_INT, MPI_SUM, comm);
    else if IS("gather") MPI_Gather(a, n, MPI_INT, b, n, MPI_INT, root, comm);
    else if IS("gatherv") MPI_Gatherv(a, own[me], MPI_INT, b, own, at, MPI_INT, root, comm);
    else if IS("reduce") MPI_Reduce(a, b, n, MPI_INT, MPI_SUM, root, comm);
    else if IS("reduce-scatter") MPI_Reduce_scatter(a, b, own, MPI_INT, MPI_SUM, comm);
    else if IS("reduce-scatter-block") MPI_Reduce_scatter_block(a, b, n, MPI_INT, MPI_SUM, comm);
    else if IS("scan") MPI_Scan(a, b, n, MPI_INT, MPI_SUM, comm);
    else if IS("scatter") MPI_Scatter(a, n, MPI_INT, b, n, MPI_INT, root, comm);
    else if IS("scatterv") MPI_Scatterv(a, own, at, MPI_INT, b, own[me], MPI_INT, root, comm);
    else MPI_Abort(comm, 2);
    free(a);
    free(b);
}

int main(int argc, char **argv) {
    int me;
    MPI_Comm world = MPI_COMM_WORLD, first[RANKS + 1];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world, &me);
    /* Not MPI_Comm_split, whose allgather would fail when the two-process algorithm is forced. */
    for (int size = me + 1; size <= RANKS; size++) {
        MPI_Group everyone, some;
        int range[1][3] = {{0, size - 1, 1}};
        MPI_Comm_group(world, &everyone);
        MPI_Group_range_incl(everyone, 1, range, &some);
        MPI_Comm_create_group(world, some, size, &first[size]);
    }

    FILE *calls = fopen(argv[1], "r");
    char name[32];
    int size, root, n, ragged;
    for (int number = 0; fscanf(calls, "%31s %d %d %d %d", name, &size, &root, &n, &ragged) == 5; number++) {
        unsigned long own[2][RANKS], all[RANKS][2][RANKS];
        memset(sent, 0, sizeof sent);
        if (me < size) call(name, first[size], root, n, ragged);
        memcpy(own, sent, sizeof sent);
        MPI_Gather(own, 2 * RANKS, MPI_UNSIGNED_LONG, all, 2 * RANKS, MPI_UNSIGNED_LONG, 0, world);
        for (int from = 0; me == 0 && from < RANKS; from++)
            for (int to = 0; to < RANKS; to++)
                if (all[from][0][to] > 0)
                    printf("%d %d %d %lu %lu\n", number, from, to, all[from][0][to], all[from][1][to]);
    }
    MPI_Finalize();
    return 0;
}
