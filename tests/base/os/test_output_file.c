#include "base/os/output_file.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/formats/samples.h"
#include "tests/harness.h"

static const file_part old_part = {"old", .size = 3};
static const file_part new_parts[] = {{"new ", .size = 4}, {NULL, .size = 0}, {"words", .size = 5}};

static void check_and_close(int descriptor, const char *expected)
{
    char contents[32] = "";
    CHECK(read(descriptor, contents, sizeof contents - 1) >= 0);
    CHECK_STRING(contents, expected);
    close(descriptor);
}

static void check_holds(const sample_path *file, const char *expected)
{
    check_and_close(open(file->string, O_RDONLY), expected);
}

static mode_t mode_of(const sample_path *file)
{
    struct stat facts;
    REQUIRE(lstat(file->string, &facts) == 0);
    return facts.st_mode;
}

TEST(output_file, a_new_file_has_the_parts_and_obeys_the_umask)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "file");
    mode_t mask = umask(027);
    CHECK_OK(file_write(file.string, new_parts, 3));
    umask(mask);
    check_holds(&file, "new words");
    CHECK_EQUAL(mode_of(&file), S_IFREG | 0640);
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

TEST(output_file, replacing_keeps_the_mode_and_spares_open_readers)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "file");
    CHECK_OK(file_write(file.string, &old_part, 1));
    CHECK(chmod(file.string, 0754) == 0);
    int reader = open(file.string, O_RDONLY);
    CHECK_OK(file_write(file.string, new_parts, 3));
    check_and_close(reader, "old");
    check_holds(&file, "new words");
    CHECK_EQUAL(mode_of(&file), S_IFREG | 0754);
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

TEST(output_file, a_failed_write_leaves_the_old_file_and_no_other)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "file");
    CHECK_OK(file_write(file.string, &old_part, 1));

    struct rlimit usual;
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    void (*handler)(int) = signal(SIGXFSZ, SIG_IGN);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){6, usual.rlim_max}) == 0);
    onr_status status = file_write(file.string, new_parts, 3);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    signal(SIGXFSZ, handler);

    CHECK_FAILS(status, "File too large");
    check_holds(&file, "old");
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

TEST(output_file, a_link_stays_a_link)
{
    sample_path folder = sample_folder();
    sample_path link = sample_file(&folder, "link");
    sample_path file = sample_file(&folder, "file");
    CHECK(symlink("file", link.string) == 0);
    CHECK_OK(file_write(link.string, &old_part, 1));
    CHECK_OK(file_write(link.string, new_parts, 3));
    CHECK(S_ISLNK(mode_of(&link)));
    check_holds(&file, "new words");
    CHECK_EQUAL(sample_folder_remove(&folder), 2);
}

TEST(output_file, a_fifo_is_written_directly)
{
    sample_path folder = sample_folder();
    sample_path fifo = sample_file(&folder, "fifo");
    REQUIRE(mkfifo(fifo.string, 0600) == 0);
    int reader = open(fifo.string, O_RDONLY | O_NONBLOCK);
    CHECK_OK(file_write(fifo.string, new_parts, 3));
    check_and_close(reader, "new words");
    CHECK(S_ISFIFO(mode_of(&fifo)));
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

/* /dev/stdout is such a link, and the shell may have pointed it at a file. */
TEST(output_file, a_link_to_an_open_descriptor_adds_to_its_file)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "file");
    sample_path link = sample_file(&folder, "stdout");
    CHECK_OK(file_write(file.string, &old_part, 1));
    int descriptor = open(file.string, O_RDWR);
    char target[32];
    snprintf(target, sizeof target, "/proc/self/fd/%d", descriptor);
    CHECK(symlink(target, link.string) == 0);
    CHECK_OK(file_write(link.string, new_parts, 3));
    check_and_close(descriptor, "oldnew words");
    CHECK_EQUAL(sample_folder_remove(&folder), 2);
}

TEST(output_file, errors_name_the_path_and_the_cause)
{
    sample_path folder = sample_folder();
    sample_path loop = sample_file(&folder, "loop");
    sample_path lost = sample_file(&folder, "absent/file");
    CHECK(symlink("loop", loop.string) == 0);
    CHECK_FAILS(file_write(lost.string, new_parts, 3), "absent/file: No such file");
    CHECK_FAILS(file_write(folder.string, new_parts, 3), "Is a directory");
    CHECK_FAILS(file_write(loop.string, new_parts, 3), "symbolic links");
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

/* ---- Several writers, and those that die ---- */

static void check_two_writers(void)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "file");
    staged_file first;
    REQUIRE_OK(file_stage(&first, file.string, true, &old_part, 1));
    CHECK_OK(file_write_durably(file.string, new_parts, 3));
    check_holds(&file, "new words");
    bool is_taken = false;
    CHECK_OK(file_commit_as_new(&first, file.string, &is_taken));
    CHECK(is_taken);
    check_holds(&file, "new words");
    CHECK_OK(file_commit(&first));
    file_close(&first);
    check_holds(&file, "old");
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}

TEST(output_file, two_writers_of_one_path_both_succeed)
{
    check_two_writers();
    file_refuse_unnamed(true);
    check_two_writers();
    file_refuse_unnamed(false);
}

/* The writer passes its limit in the middle of a file, which ends it. */
static void die_while_writing(const sample_path *file)
{
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        signal(SIGXFSZ, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){6, 6});
        _exit(file_write(file->string, new_parts, 3) != ONR_OK);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
}

TEST(output_file, a_writer_that_is_killed_leaves_nothing)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "file");
    CHECK_OK(file_write(file.string, &old_part, 1));
    die_while_writing(&file);
    check_holds(&file, "old");
    const int unnamed = open(folder.string, O_TMPFILE | O_WRONLY, 0600);
    CHECK_EQUAL(sample_folder_remove(&folder), unnamed >= 0 ? 1 : 2);
    close(unnamed);
}

TEST(output_file, without_unnamed_files_the_next_writer_clears_up)
{
    sample_path folder = sample_folder();
    sample_path file = sample_file(&folder, "file");
    sample_path partial = sample_file(&folder, ".onnxrun-partial-0");
    file_refuse_unnamed(true);
    for (int i = 0; i < 3; i++) {
        die_while_writing(&file);
        check_holds(&partial, "new wo");
    }
    CHECK_OK(file_write(file.string, &old_part, 1));
    file_refuse_unnamed(false);
    check_holds(&file, "old");
    CHECK_EQUAL(sample_folder_remove(&folder), 1);
}
