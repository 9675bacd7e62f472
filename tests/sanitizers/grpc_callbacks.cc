// gRPC is prebuilt too, so ThreadSanitizer cannot see that the start of an operation comes before
// its callback. Both ends pass through here, and name the same tag.

#include <dlfcn.h>

#include "grpc/grpc.h"
#include "grpcpp/support/callback_common.h"
#include "sanitizer/tsan_interface.h"

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t nops, void* tag,
                                      void* reserved) {
  static auto* const real =
      reinterpret_cast<decltype(&grpc_call_start_batch)>(dlsym(RTLD_NEXT, "grpc_call_start_batch"));
  if (tag != nullptr) __tsan_release(tag);
  return real(call, ops, nops, tag, reserved);
}

// Takes the place of the private, inline CallbackWithSuccessTag::StaticRun.
void RunCallback(grpc_completion_queue_functor* tag, int ok) asm(
    "_ZN4grpc8internal22CallbackWithSuccessTag9StaticRunEP29grpc_completion_queue_functori");

void RunCallback(grpc_completion_queue_functor* tag, int ok) {
  __tsan_acquire(tag);
  static_cast<grpc::internal::CallbackWithSuccessTag*>(tag)->force_run(ok != 0);
}
