/* `devbuf keygen`: makes the key that a server and its clients share. */
#include "cli.h"
#include "remote/input.h"
#include "remote/key.h"

int cli_keygen(int argc, char **argv)
{
    const char *typed_path = NULL;
    cli_syntax syntax = {.about =
                             "Writes a new key for `devbuf serve` and its clients to FILE, which must not exist yet.",
                         .operand_name = "FILE",
                         .operand = &typed_path};
    cli_common common = cli_parse(argc, argv, &syntax);

    remote_error error;
    char path[PATH_MAX];
    if (remote_path_expand(typed_path, path, &error) || remote_key_generate(path, &error))
        return cli_fail("%s", error.text);
    if (common.json)
        return cli_print_json(json_pack("{s:o}", "file", cli_json_text(path)));
    printf("wrote a new key to ");
    cli_print_text(stdout, path, 0);
    printf("; keep it secret\n");
    return CLI_OK;
}
