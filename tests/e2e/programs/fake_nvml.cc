// Stands in for NVIDIA's library on a machine with two GPUs, of which the second reports no
// utilisation, as under MIG.

#include <cstdint>

namespace {

constexpr int kNotSupported = 3;
unsigned devices[] = {0, 1};

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned** device) {
  *device = &devices[index];
  return 0;
}

int nvmlDeviceGetUtilizationRates(const unsigned* device, unsigned* gpu_and_memory) {
  gpu_and_memory[0] = 87;
  gpu_and_memory[1] = 40;
  return *device == 0 ? 0 : kNotSupported;
}

int nvmlDeviceGetMemoryInfo(const unsigned* device, uint64_t* total_free_and_used) {
  total_free_and_used[0] = uint64_t{80} << 30;
  total_free_and_used[2] = uint64_t{5 + *device} << 30;
  total_free_and_used[1] = total_free_and_used[0] - total_free_and_used[2];
  return 0;
}

}  // extern "C"
