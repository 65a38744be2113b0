#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os/cpu.h"
#include "tests/formats/samples.h"
#include "tests/harness.h"

static void put(const sample_path *root, const char *name, const char *setting)
{
    sample_path path = sample_file(root, name);
    for (char *slash = strchr(path.string + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path.string, S_IRWXU);
        *slash = '/';
    }
    REQUIRE_OK(onr_text_save(setting, path.string));
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

TEST(cgroups, the_tightest_quota_above_the_process_decides_its_cores)
{
    const sample_path root = sample_folder();
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), INT_MAX);
    put(&root, "proc/self/cgroup", "1:name=systemd:/other\n0::/pods/one\n");
    put(&root, "sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
    put(&root, "sys/fs/cgroup/pods/two/cpu.max", "100000 100000\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), INT_MAX);
    put(&root, "sys/fs/cgroup/pods/one/cpu.max", "800000 100000\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), 8);
    put(&root, "sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), 3);
    put(&root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(&root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), 3);
    put(&root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "20000\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), 1);
    CHECK_EQUAL(nftw(root.string, remove_entry, 8, FTW_DEPTH), 0);
}

TEST(cgroups, a_version_1_quota_is_read_along_the_path_of_the_cpu_controller)
{
    const sample_path root = sample_folder();
    char groups[4096];
    (void)snprintf(groups, sizeof groups,
                   "5:memory:/%02000d\n4:cpuset:/other\n3:cpu,cpuacct:/system/job\n", 0);
    put(&root, "proc/self/cgroup", groups);
    put(&root, "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put(&root, "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put(&root, "sys/fs/cgroup/cpu,cpuacct/system/job/cpu.cfs_period_us", "50000\n");
    put(&root, "sys/fs/cgroup/cpu,cpuacct/system/job/cpu.cfs_quota_us", "-1\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), INT_MAX);
    put(&root, "sys/fs/cgroup/cpu,cpuacct/system/job/cpu.cfs_quota_us", "300000\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), 6);
    put(&root, "sys/fs/cgroup/cpu,cpuacct/system/cpu.cfs_period_us", "100000\n");
    put(&root, "sys/fs/cgroup/cpu,cpuacct/system/cpu.cfs_quota_us", "400000\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), 4);
    CHECK_EQUAL(nftw(root.string, remove_entry, 8, FTW_DEPTH), 0);
}

TEST(cgroups, a_container_finds_its_group_though_the_path_is_the_hosts)
{
    const sample_path root = sample_folder();
    put(&root, "proc/self/cgroup", "2:cpuacct,cpu:/docker/abc/job\n");
    put(&root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(&root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "500000\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), 5);
    put(&root, "sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
    put(&root, "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000\n");
    CHECK_EQUAL(cpu_cores_in_cgroup(root.string), 2);
    CHECK_EQUAL(nftw(root.string, remove_entry, 8, FTW_DEPTH), 0);
}
