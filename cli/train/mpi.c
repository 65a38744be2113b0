#include "cli/train/mpi.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/flags/flags.h"
#include "cli/messages.h"

enum {
    MESSAGE_SIZE = 1024
};

static int rank;
static int size = 1;
static bool allows_any_thread;

static int64_t count_in_environment(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    int64_t count = 0;
    return text && parse_count(text, &count) ? count : otherwise;
}

#ifdef HAVE_MPI

#include <mpi.h>

#include "base/os/shared_library.h"

/* Open MPI's handles, such as MPI_SUM, are the addresses of these objects. */
#define MPI_NAMES(X)       \
    X(MPI_Init_thread)     \
    X(MPI_Finalize)        \
    X(MPI_Comm_rank)       \
    X(MPI_Comm_size)       \
    X(MPI_Allreduce)       \
    X(ompi_mpi_comm_world) \
    X(ompi_mpi_float)      \
    X(ompi_mpi_double)     \
    X(ompi_mpi_op_sum)
SHARED_LIBRARY(mpi, MPI_NAMES, "libmpi.so.40");

static bool has_started;

/* In all of these an error ends the whole job, which is MPI's default. */
static bool start_mpi(void)
{
    if (!succeeded(library_require(&mpi_library, "training under mpirun needs Open MPI"))) {
        return false;
    }
    int support = 0;
    has_started = mpi.MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &support) == MPI_SUCCESS;
    allows_any_thread = support >= MPI_THREAD_SERIALIZED;
    MPI_Comm world = (MPI_Comm)mpi.ompi_mpi_comm_world;
    return (has_started && mpi.MPI_Comm_rank(world, &rank) == MPI_SUCCESS &&
            mpi.MPI_Comm_size(world, &size) == MPI_SUCCESS) ||
           refuse("MPI did not start");
}

void ranks_end(void)
{
    if (has_started) {
        (void)mpi.MPI_Finalize();
    }
}

static bool sum_piece(void *numbers, int count, onr_type type)
{
    MPI_Datatype element =
        (MPI_Datatype)(type == ONR_TYPE_FLOAT64 ? mpi.ompi_mpi_double : mpi.ompi_mpi_float);
    return mpi.MPI_Allreduce(MPI_IN_PLACE, numbers, count, element, (MPI_Op)mpi.ompi_mpi_op_sum,
                             (MPI_Comm)mpi.ompi_mpi_comm_world) == MPI_SUCCESS;
}

#else

static bool start_mpi(void)
{
    return refuse("this build has no MPI, so each process of mpirun would train alone; install "
                  "libopenmpi-dev and build again");
}

void ranks_end(void)
{
}

static bool sum_piece(void *numbers, int count, onr_type type)
{
    (void)numbers;
    (void)count;
    (void)type;
    return false;
}

#endif

/* A batch script or an interactive shell is one process, however many tasks its job may have. */
static int64_t count_slurm_tasks(void)
{
    if (getenv("SLURM_STEP_NUM_TASKS")) {
        return count_in_environment("SLURM_STEP_NUM_TASKS", 1);
    }
    /* Slurm numbers its special steps from the top of 32 bits. */
    const bool is_in_step = count_in_environment("SLURM_STEP_ID", INT64_MAX) < INT32_MAX ||
                            count_in_environment("SLURM_PROCID", 0) > 0 || getenv("PMIX_RANK");
    return is_in_step ? count_in_environment("SLURM_NTASKS", 1) : 1;
}

static bool refuse_launcher(int64_t processes, const char *launcher, const char *remedy)
{
    return refuse("%s started %" PRId64 " processes that cannot reach one another, so each "
                  "process would train alone and write the same files; use %s",
                  launcher, processes, remedy);
}

bool ranks_start(void)
{
    if (getenv("OMPI_COMM_WORLD_SIZE")) {
        return count_in_environment("OMPI_COMM_WORLD_SIZE", 1) <= 1 || start_mpi();
    }
    const int64_t tasks = count_slurm_tasks();
    if (tasks > 1 && getenv("PMIX_RANK") && !start_mpi()) {
        return false;
    }
    if (tasks > 1) {
        return size == tasks ||
               refuse_launcher(tasks, "srun",
                               "`srun --mpi=pmix` or Open MPI's mpirun, or `srun -n 1`");
    }
    /* MPICH and its relatives, MVAPICH, Flux, and torchrun. */
    static const char *const counts[] = {"PMI_SIZE", "MV2_COMM_WORLD_SIZE", "FLUX_JOB_SIZE",
                                         "LOCAL_WORLD_SIZE"};
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        const int64_t processes = count_in_environment(counts[index], 1);
        if (processes > 1) {
            return refuse_launcher(processes,
                                   text_format("the launcher that set %s", counts[index]),
                                   "Open MPI's mpirun");
        }
    }
    return true;
}

int rank_count(void)
{
    return size;
}

int own_rank(void)
{
    return rank;
}

bool ranks_gain_by_overlap(void)
{
    return allows_any_thread && count_in_environment("OMPI_COMM_WORLD_LOCAL_SIZE", 1) < size;
}

int rank_threads(void)
{
    const int64_t neighbours = count_in_environment("OMPI_COMM_WORLD_LOCAL_SIZE", 1);
    const int64_t share = sysconf(_SC_NPROCESSORS_ONLN) / (neighbours > 1 ? neighbours : 1);
    const int available = onr_available_cores();
    return share < 1 ? 1 : (int)(share < available ? share : available);
}

bool ranks_sum(void *argument, void *numbers, int64_t count, onr_type type, bool is_on_device)
{
    (void)argument;
    bool is_summed = !is_on_device;
    for (int64_t done = 0; is_summed && size > 1 && done < count; done += INT_MAX) {
        const int piece = count - done < INT_MAX ? (int)(count - done) : INT_MAX;
        is_summed = sum_piece((char *)numbers + (size_t)done * onr_type_size(type), piece, type);
    }
    return is_summed;
}

int64_t ranks_highest(int64_t number)
{
    const arena_mark mark = scratch_mark();
    double *numbers = scratch_allocate((size_t)size, sizeof *numbers);
    numbers[rank] = (double)number;
    (void)ranks_sum(NULL, numbers, size, ONR_TYPE_FLOAT64, false);
    for (int other = 0; other < size; other++) {
        number = (int64_t)numbers[other] > number ? (int64_t)numbers[other] : number;
    }
    scratch_rewind(mark);
    return number;
}

bool all_ranks_succeeded(bool is_valid)
{
    const int64_t failed_rank = size - ranks_highest(is_valid ? 0 : size - rank);
    if (failed_rank == size || failed_rank == 0) {
        return failed_rank == size;
    }
    /* Only rank 0 prints. An all-reduce of one rank's characters and the others' zeros sends it the
     * message. */
    float letters[MESSAGE_SIZE] = {0};
    const char *own = rank == failed_rank ? failure_message() : "";
    for (size_t index = 0; own[index] && index + 1 < MESSAGE_SIZE; index++) {
        letters[index] = (unsigned char)own[index];
    }
    (void)ranks_sum(NULL, letters, MESSAGE_SIZE, ONR_TYPE_FLOAT32, false);
    char message[MESSAGE_SIZE];
    for (size_t index = 0; index < MESSAGE_SIZE; index++) {
        message[index] = (char)(unsigned char)letters[index];
    }
    return refuse("rank %d: %s", (int)failed_rank, message);
}
