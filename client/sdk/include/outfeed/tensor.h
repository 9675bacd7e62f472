// Tensors on the job's side: views, summaries, and padding a last batch.

#ifndef OUTFEED_TENSOR_H_
#define OUTFEED_TENSOR_H_

#include "tensor/padding.h"    // IWYU pragma: export
#include "tensor/summarize.h"  // IWYU pragma: export
#include "tensor/tensor.h"     // IWYU pragma: export

#endif  // OUTFEED_TENSOR_H_
