// The `outfeed` command.

#include "client/cli/commands/commands.h"

int main(int argc, char** argv) { return outfeed::cli::RunProgram({argv, argv + argc}); }
