#include "base/os/cpu.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/arithmetic.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#define X86_HAS(feature) __builtin_cpu_supports(feature)
#else
#define X86_HAS(feature) false
#endif

bool cpu_has_avx2(void)
{
    /* Every processor with these two has F16C, which not every compiler can ask about. */
    return X86_HAS("avx2") && X86_HAS("fma");
}

bool cpu_has_avx512(void)
{
    return X86_HAS("avx512f") && X86_HAS("avx512vl") && X86_HAS("avx512bw") && X86_HAS("avx512dq");
}

bool cpu_has_neon(void)
{
#ifdef __aarch64__
    return true;
#else
    return false;
#endif
}

/* Not every compiler can ask about this one either. */
bool cpu_has_avx_vnni(void)
{
#ifdef __x86_64__
    /* Asking can cost a trip to the hypervisor. */
    static atomic_int known = -1;
    if (atomic_load(&known) < 0) {
        unsigned words[4] = {0};
        const bool has_leaf = __get_cpuid_count(7, 1, words, words + 1, words + 2, words + 3);
        atomic_store(&known, cpu_has_avx2() && has_leaf && (words[0] >> 4 & 1));
    }
    return atomic_load(&known);
#else
    return false;
#endif
}

bool cpu_has_avx512_vnni(void)
{
    return cpu_has_avx512() && X86_HAS("avx512vnni");
}

bool cpu_has_avx512_bf16(void)
{
    return cpu_has_avx512() && X86_HAS("avx512bf16");
}

bool cpu_has_separate_adders(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

bool cpu_may_use_amx(void)
{
#ifdef __x86_64__
    enum {
        BF16_BIT = 22,
        REQUEST_PERMISSION = 0x1023, /* Older headers lack these two. */
        TILE_DATA = 18
    };
    static atomic_int known = -1;
    if (atomic_load(&known) < 0) {
        unsigned words[4] = {0};
        const bool has_leaf = __get_cpuid_count(7, 0, words, words + 1, words + 2, words + 3);
        atomic_store(&known, has_leaf && (words[3] >> BF16_BIT & 1) &&
                                 syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0);
    }
    return atomic_load(&known);
#else
    return false;
#endif
}

bool cpu_has_neon_dot(void)
{
#ifdef __aarch64__
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}

enum {
    /* Version 1 of cgroups lists a dozen hierarchies, and Kubernetes gives each a long path. */
    SETTING_SIZE = 8192
};

/* Reads the start of a small system file; "" if there is none. */
static void read_setting(const char *root, const char *path, char setting[SETTING_SIZE])
{
    char whole[PATH_MAX];
    (void)snprintf(whole, sizeof whole, "%s%s", root, path);
    int descriptor = open(whole, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, setting, SETTING_SIZE - 1);
    setting[larger(length, 0)] = '\0';
    if (descriptor >= 0) {
        (void)close(descriptor);
    }
}

static int64_t cores_in_quota(int64_t quota, int64_t period)
{
    return quota > 0 && period > 0 ? divide_up(quota, period) : INT_MAX;
}

static int64_t read_number(const char *root, const char *path)
{
    char setting[SETTING_SIZE];
    read_setting(root, path, setting);
    return setting[0] ? strtoll(setting, NULL, 10) : -1;
}

/* The limit of the group in one folder, for each version of cgroups. */
typedef int64_t quota_reader(const char *folder);

static int64_t legacy_quota(const char *folder)
{
    return cores_in_quota(read_number(folder, "/cpu.cfs_quota_us"),
                          read_number(folder, "/cpu.cfs_period_us"));
}

static int64_t unified_quota(const char *folder)
{
    char limit[SETTING_SIZE];
    read_setting(folder, "/cpu.max", limit);
    char *rest = NULL;
    const int64_t quota = strtoll(limit, &rest, 10);
    return cores_in_quota(quota, strtoll(rest, NULL, 10));
}

/* The tightest limit from a group up to the mount. A container may have its own group mounted, and
 * still be told the host's path for it. Then only a tail of the path is there, so the longest one
 * that exists is taken. */
static int64_t tightest_quota(const char *root, const char *mount, const char *group,
                              quota_reader *quota_of)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, mount);
    const size_t top = strlen(folder);
    for (;; group = strchrnul(group + 1, '/')) {
        (void)snprintf(folder + top, sizeof folder - top, "%s", group);
        if (!*group || access(folder, F_OK) == 0) {
            break;
        }
    }
    int64_t cores = quota_of(folder);
    for (char *slash = NULL; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        cores = smaller(cores, quota_of(folder));
    }
    return cores;
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:PATH, and version 2 lists no controllers. */
static int64_t quota_in_hierarchy(const char *root, char *line)
{
    (void)strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line) {
        return INT_MAX;
    }
    if (!*controllers) {
        return tightest_quota(root, "", line, unified_quota);
    }
    char name[NAME_MAX];
    (void)snprintf(name, sizeof name, ",%s,", controllers);
    if (!strstr(name, ",cpu,")) {
        return INT_MAX;
    }
    /* It is mounted under the names of all its controllers, or of this one, or both. */
    (void)snprintf(name, sizeof name, "/%s", controllers);
    return smaller(tightest_quota(root, name, line, legacy_quota),
                   tightest_quota(root, "/cpu", line, legacy_quota));
}

static int64_t cores_in_affinity(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return sysconf(_SC_NPROCESSORS_ONLN);
    }
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed)) {
            char path[96];
            (void)snprintf(path, sizeof path,
                           "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
            int64_t first_sibling = read_number("", path);
            CPU_SET(first_sibling < 0 ? cpu : (int)first_sibling, &cores);
        }
    }
    return CPU_COUNT(&cores);
}

int cpu_cores_in_cgroup(const char *root)
{
    char groups[SETTING_SIZE];
    read_setting(root, "/proc/self/cgroup", groups);
    /* A sandbox may mount the limits and list no group. */
    int64_t cores = smaller(tightest_quota(root, "", "", unified_quota),
                            tightest_quota(root, "/cpu", "", legacy_quota));
    for (char *rest = groups; rest;) {
        cores = smaller(cores, quota_in_hierarchy(root, strsep(&rest, "\n")));
    }
    return (int)cores;
}

int cpu_available_cores(void)
{
    return (int)larger(1, smaller(cores_in_affinity(), cpu_cores_in_cgroup("")));
}

static double read_clock(clockid_t which)
{
    struct timespec now;
    (void)clock_gettime(which, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double cpu_clock(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double cpu_coarse_clock(void)
{
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

long cpu_level_2_cache_bytes(void)
{
#ifdef _SC_LEVEL2_CACHE_SIZE
    const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return bytes > 0 ? bytes : 0;
#else
    return 0;
#endif
}
