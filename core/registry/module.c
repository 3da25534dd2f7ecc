#include "registry/module.h"

#include "base/status.h"

#include <devbuf/backend.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PLUGIN_ABI = 1, HIGHEST_ABI_PROBED = 99 };

/* dlopen maps a file that ends early without a word, and the program then dies of SIGBUS. */
static devbuf_status check_is_whole(int fd)
{
    struct stat file;
    ElfW(Ehdr) header;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return dvb_fail(DEVBUF_ERR_FORMAT, "not a plugin: it is no shared library");
    if (header.e_phentsize != sizeof(ElfW(Phdr)))
        return dvb_fail(DEVBUF_ERR_FORMAT, "not a plugin: it is no shared library for this kind of machine");
    for (unsigned i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        if (pread(fd, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) != sizeof segment ||
            !devbuf_range_fits(segment.p_offset, segment.p_filesz, (uint64_t)file.st_size))
            return dvb_fail(DEVBUF_ERR_FORMAT, "the file is truncated: it ends after %jd bytes",
                            (intmax_t)file.st_size);
    }
    return DEVBUF_OK;
}

static void *find_entry(void *module, int abi)
{
    char symbol[32];
    snprintf(symbol, sizeof symbol, "devbuf_plugin_v%d", abi);
    return dlsym(module, symbol);
}

static devbuf_status explain_missing_entry(void *module)
{
    for (int abi = 0; abi <= HIGHEST_ABI_PROBED; abi++)
        if (find_entry(module, abi))
            return dvb_fail(DEVBUF_ERR_VERSION, "it has devbuf_plugin_v%d, for plugin ABI %d; this devbuf has ABI %d",
                            abi, abi, PLUGIN_ABI);
    return dvb_fail(DEVBUF_ERR_FORMAT, "not a plugin: it does not export devbuf_plugin_v%d (see DEVBUF_PLUGIN)",
                    PLUGIN_ABI);
}

devbuf_status dvb_module_open(const char *path, dvb_plugin_fn **out)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return dvb_fail(DEVBUF_ERR_IO, "%s", strerror(errno));
    devbuf_status status = check_is_whole(fd);
    close(fd);
    if (status != DEVBUF_OK)
        return status;

    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module)
        return dvb_fail(DEVBUF_ERR_UNAVAILABLE, "%s", dlerror());
    void *entry = find_entry(module, PLUGIN_ABI);
    if (entry) {
        memcpy(out, &entry, sizeof *out);
        return DEVBUF_OK;
    }
    status = explain_missing_entry(module);
    dlclose(module);
    return status;
}
