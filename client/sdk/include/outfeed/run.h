// Logging from a training job: outfeed::Run, and delivering the spools that dead jobs left.

#ifndef OUTFEED_RUN_H_
#define OUTFEED_RUN_H_

#include "client/cpp/logging/run.h"     // IWYU pragma: export
#include "client/cpp/transport/sync.h"  // IWYU pragma: export

#endif  // OUTFEED_RUN_H_
