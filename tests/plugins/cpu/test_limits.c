/* A container's limits, read from made-up cgroup files, and the size of the cpu device that follows from them. */
#include "harness/fixture.h"
#include "support/limits.h"

#include <sys/stat.h>

#define V2_MOUNT "30 20 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

/* Writes a file under the test's folder, which stands for "/". */
static void put(const char *name, const char *content)
{
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        mkdir(some_text("%s/%.*s", the_folder(), (int)(slash - name), name), 0700);
    FILE *file = fopen(some_text("%s/%s", the_folder(), name), "we");
    assert_non_null(file);
    fputs(content, file);
    assert_int_equal(fclose(file), 0);
}

static void assert_limits(uint64_t memory, uint64_t cores)
{
    assert_int_equal(dvb_cgroup_memory_limit(the_folder()), memory);
    assert_int_equal(dvb_cgroup_cpu_limit(the_folder()), cores);
}

TEST(missing_files_and_max_mean_no_limit)
{
    assert_limits(DVB_NO_LIMIT, DVB_NO_LIMIT);
    put("proc/self/cgroup", "0::/\n");
    assert_limits(DVB_NO_LIMIT, DVB_NO_LIMIT);
    put("proc/self/mountinfo", "no mount\n" V2_MOUNT);
    put("sys/fs/cgroup/memory.max", "max\n");
    put("sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_limits(DVB_NO_LIMIT, DVB_NO_LIMIT);
}

TEST(a_version_2_container_sees_its_cgroup_as_the_root)
{
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", V2_MOUNT);
    put("sys/fs/cgroup/memory.max", "1073741824\n");
    put("sys/fs/cgroup/cpu.max", "150000 100000\n");
    assert_limits(GIB, 2);
}

TEST(the_lowest_limit_of_nested_cgroups_counts)
{
    put("proc/self/cgroup", "0::/pods/pod:1/worker\n");
    put("proc/self/mountinfo", V2_MOUNT);
    put("sys/fs/memory.max", "1\n");
    put("sys/fs/cgroup/pods/memory.max", "3000\n");
    put("sys/fs/cgroup/pods/other/memory.max", "2\n");
    put("sys/fs/cgroup/pods/pod:1/memory.max", "max\n");
    put("sys/fs/cgroup/pods/pod:1/worker/memory.max", "5000\n");
    put("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
    put("sys/fs/cgroup/pods/pod:1/worker/cpu.max", "10000 100000\n");
    assert_limits(3000, 1);
}

TEST(a_version_1_container_has_only_its_subtree_mounted)
{
    put("proc/self/cgroup", "5:cpuset:/other\n4:memory:/box\\x2d1/job\n3:cpu,cpuacct:/box\\x2d1/job\n0::/\n");
    put("proc/self/mountinfo", "1 0 0:1 / /cpuset rw - cgroup cgroup rw,cpuset\n"
                               "2 0 0:2 /box\\134x2d1 /my\\040memory rw - cgroup cgroup rw,memory\n"
                               "3 0 0:2 /box /neighbour rw - cgroup cgroup rw,memory\n"
                               "4 0 0:3 /box\\134x2d1 /cpu rw master:1 - cgroup cgroup rw,cpu,cpuacct\n" V2_MOUNT);
    put("cpuset/cpu.cfs_quota_us", "1\n");
    put("cpuset/cpu.cfs_period_us", "1\n");
    put("neighbour/memory.limit_in_bytes", "1\n");
    put("my memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("my memory/job/memory.limit_in_bytes", "8192\n");
    put("cpu/cpu.cfs_quota_us", "300000\n");
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/job/cpu.cfs_quota_us", "-1\n");
    put("cpu/job/cpu.cfs_period_us", "100000\n");
    assert_limits(8192, 3);
    put("my memory/memory.stat", "cache 0\nhierarchical_memory_limit 4096\nhierarchical_memsw_limit 1\n");
    assert_limits(4096, 3);
}

TEST(available_memory_is_the_least_that_the_machine_and_each_cgroup_have_left)
{
    assert_int_equal(dvb_memory_available(the_folder()), DVB_NO_LIMIT);
    put("proc/meminfo", "MemFree:  1 kB\nMemAvailable:     9 kB\n");
    assert_int_equal(dvb_memory_available(the_folder()), 9 * KIB);
    put("proc/self/cgroup", "0::/job\n");
    put("proc/self/mountinfo", V2_MOUNT "2 0 0:2 / /v1 rw - cgroup cgroup rw,memory\n");
    put("sys/fs/cgroup/memory.max", "8000\n");
    put("sys/fs/cgroup/memory.current", "7000\n");
    put("sys/fs/cgroup/memory.stat", "anon 6500\ninactive_file 300\nactive_file 200\n");
    put("sys/fs/cgroup/job/memory.max", "5000\n");
    put("sys/fs/cgroup/job/memory.current", "10\n");
    assert_int_equal(dvb_memory_available(the_folder()), 1500);
    put("proc/self/cgroup", "4:memory:/\n");
    put("v1/memory.limit_in_bytes", "4000\n");
    put("v1/memory.usage_in_bytes", "4100\n");
    assert_int_equal(dvb_memory_available(the_folder()), 0);
    put("v1/memory.stat", "active_file 1\ntotal_active_file 100\ntotal_inactive_file 700\n");
    assert_int_equal(dvb_memory_available(the_folder()), 700);
}

TEST(the_cpu_limit_follows_the_affinity)
{
    cpu_set_t before, one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    assert_int_equal(dvb_cpu_limit(), dvb_min((uint64_t)CPU_COUNT(&before), dvb_cgroup_cpu_limit("")));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    const unsigned pinned = dvb_cpu_limit();
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_int_equal(pinned, 1);
}

TEST(the_device_is_as_large_as_the_memory_limit)
{
    devbuf_device *device = a_device("cpu");
    devbuf_buffer *refused = NULL;
    assert_int_equal(info_of(device).total_bytes, dvb_memory_limit());
    assert_fails(devbuf_buffer_alloc(device, dvb_memory_limit() + 1, NULL, &refused), DEVBUF_ERR_NO_MEMORY, "");
}
