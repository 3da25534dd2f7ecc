/* Recognises, by their first bytes, the files that people give by mistake in place of a model or a trace, so that an
 * error can say what the file is. The command's trace reader shares this header, which needs nothing linked. */
#ifndef WEIGHTS_FILE_KIND_H
#define WEIGHTS_FILE_KIND_H

#include <stdbool.h>
#include <string.h>

#define DVB_WHITE_SPACE " \t\r\n"

/* How many bytes of a file are looked at. */
enum { DVB_HEAD_BYTES = 512 };

typedef enum dvb_file_kind {
    DVB_FILE_UNKNOWN,
    DVB_FILE_SAFETENSORS,
    DVB_FILE_GGUF,
    DVB_FILE_GGML,
    DVB_FILE_JSON,
    DVB_FILE_PICKLE,
    DVB_FILE_ZIP,
    DVB_FILE_TAR,
    DVB_FILE_COMPRESSED,
    DVB_FILE_NUMPY,
    DVB_FILE_HDF5,
    DVB_FILE_SQLITE,
    DVB_FILE_WIDE_TEXT,
    DVB_FILE_LFS_POINTER,
    DVB_FILE_MARKUP,
    DVB_FILE_KINDS
} dvb_file_kind;

/* The first bytes of a file. Those past `size` are zero, so `bytes` is also a string. */
typedef struct dvb_file_head {
    char bytes[DVB_HEAD_BYTES + 1];
    size_t size;
} dvb_file_head;

static inline bool dvb_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The text after its UTF-8 byte order mark, if it has one. */
static inline const char *dvb_skip_bom(const char *text)
{
    return dvb_starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
}

/* True if a brace follows the eight bytes in which a safetensors file has the length of its header. */
static inline bool dvb_head_has_safetensors_brace(const dvb_file_head *head)
{
    return head->bytes[8 + strspn(head->bytes + 8, DVB_WHITE_SPACE)] == '{';
}

/* True for ASCII saved as UTF-16 with no byte order mark, in which every second byte is zero. */
static inline bool dvb_head_is_unmarked_utf16(const dvb_file_head *head)
{
    const bool starts_with_zero = head->bytes[0] == 0;
    for (size_t i = 0; i < 12; i++)
        if ((head->bytes[i] == 0) != (starts_with_zero == (i % 2 == 0)))
            return false;
    return true;
}

static inline dvb_file_kind dvb_file_kind_of(const dvb_file_head *head)
{
    static const struct {
        dvb_file_kind kind;
        const char *magic;
        size_t offset;
    } signatures[] = {
        {.kind = DVB_FILE_GGML, .magic = "lmgg"},
        {.kind = DVB_FILE_GGML, .magic = "fmgg"},
        {.kind = DVB_FILE_GGML, .magic = "tjgg"},
        {.kind = DVB_FILE_PICKLE, .magic = "\x80\2"},
        {.kind = DVB_FILE_PICKLE, .magic = "\x80\3"},
        {.kind = DVB_FILE_PICKLE, .magic = "\x80\4"},
        {.kind = DVB_FILE_PICKLE, .magic = "\x80\5"},
        {.kind = DVB_FILE_ZIP, .magic = "PK\3\4"},
        {.kind = DVB_FILE_TAR, .magic = "ustar", .offset = 257},
        {.kind = DVB_FILE_COMPRESSED, .magic = "\x1f\x8b"},         /* gzip */
        {.kind = DVB_FILE_COMPRESSED, .magic = "BZh"},              /* bzip2 */
        {.kind = DVB_FILE_COMPRESSED, .magic = "\3757zXZ"},         /* xz */
        {.kind = DVB_FILE_COMPRESSED, .magic = "\x28\xb5\x2f\xfd"}, /* zstd */
        {.kind = DVB_FILE_NUMPY, .magic = "\x93NUMPY"},
        {.kind = DVB_FILE_HDF5, .magic = "\x89HDF"},
        {.kind = DVB_FILE_SQLITE, .magic = "SQLite format 3"},
        {.kind = DVB_FILE_WIDE_TEXT, .magic = "\xff\xfe"},
        {.kind = DVB_FILE_WIDE_TEXT, .magic = "\xfe\xff"},
    };
    if (dvb_starts_with(head->bytes, "GGUF"))
        return DVB_FILE_GGUF;
    /* safetensors starts with its header's length, which can look like another format's magic number. So it is
     * recognised before those: by a length below 4 GiB, followed by a brace. */
    if (memcmp(head->bytes + 4, "\0\0\0\0", 4) == 0 && dvb_head_has_safetensors_brace(head))
        return DVB_FILE_SAFETENSORS;

    const char *text = dvb_skip_bom(head->bytes);
    text += strspn(text, DVB_WHITE_SPACE);
    if ((*text == '{' || *text == '[') && strlen(head->bytes) == head->size)
        return DVB_FILE_JSON;
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++)
        if (dvb_starts_with(head->bytes + signatures[i].offset, signatures[i].magic))
            return signatures[i].kind;
    if (dvb_head_is_unmarked_utf16(head))
        return DVB_FILE_WIDE_TEXT;
    if (dvb_starts_with(text, "version https://git-lfs") || dvb_starts_with(text, "version https://hawser"))
        return DVB_FILE_LFS_POINTER;
    return *text == '<' ? DVB_FILE_MARKUP : DVB_FILE_UNKNOWN;
}

/* Completes "this is ...". Where the way out is the same for every reader, it says that too. */
static inline const char *dvb_file_kind_text(dvb_file_kind kind)
{
    static const char *const texts[DVB_FILE_KINDS] = {
        [DVB_FILE_UNKNOWN] = "a file of an unknown format",
        [DVB_FILE_SAFETENSORS] = "a safetensors model",
        [DVB_FILE_GGUF] = "a GGUF model",
        [DVB_FILE_GGML] = "a GGML file from before GGUF",
        [DVB_FILE_JSON] = "JSON",
        [DVB_FILE_PICKLE] = "a Python pickle",
        [DVB_FILE_ZIP] = "a zip archive",
        [DVB_FILE_TAR] = "a tar archive; unpack it first",
        [DVB_FILE_COMPRESSED] = "a compressed file; decompress it first",
        [DVB_FILE_NUMPY] = "a NumPy array",
        [DVB_FILE_HDF5] = "an HDF5 file",
        [DVB_FILE_SQLITE] = "an SQLite database",
        [DVB_FILE_WIDE_TEXT] = "UTF-16 or UTF-32 text; save it as UTF-8",
        [DVB_FILE_LFS_POINTER] = "a Git LFS pointer, not the file that it stands for; fetch that with `git lfs pull`",
        [DVB_FILE_MARKUP] = "an HTML or XML page; did the download fetch a web page?",
    };
    return texts[kind];
}

#endif
