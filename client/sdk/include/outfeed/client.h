// Reading runs and decoding: outfeed::Client.

#ifndef OUTFEED_CLIENT_H_
#define OUTFEED_CLIENT_H_

#include "client/cpp/reading/client.h"  // IWYU pragma: export

#endif  // OUTFEED_CLIENT_H_
