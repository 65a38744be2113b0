/* What the processor and the system offer this process. */
#ifndef BASE_OS_CPU_H
#define BASE_OS_CPU_H

#include <stdbool.h>

/* With FMA and F16C. */
bool cpu_has_avx2(void);

/* F, VL, BW and DQ. */
bool cpu_has_avx512(void);

bool cpu_has_neon(void);

/* Extensions of those, which have int8 or bfloat16 dot products. */
bool cpu_has_avx_vnni(void);
bool cpu_has_avx512_vnni(void);
bool cpu_has_avx512_bf16(void);
bool cpu_has_neon_dot(void);

/* Whether additions, shuffles and conversions of vectors have execution ports that multiply-adds do
 * not use, as in AMD's cores. */
bool cpu_has_separate_adders(void);

/* Whether there is AMX for bfloat16. The first call asks Linux to let the process use it.
 */
bool cpu_may_use_amx(void);

/* Of one core, or 0 if the system does not say. Asking can cost a trip to the hypervisor. */
long cpu_level_2_cache_bytes(void);

/* The quota, rounded up, or INT_MAX. `root` goes before the paths of /proc and /sys. */
int cpu_cores_in_cgroup(const char *root);

/* The cores that affinity and the cgroup's quota allow, counting hyperthread siblings once. */
int cpu_available_cores(void);

/* Seconds on a clock that never goes back. */
double cpu_clock(void);

/* The same at a fraction of the cost, but it may be a few milliseconds behind. */
double cpu_coarse_clock(void);

#endif
