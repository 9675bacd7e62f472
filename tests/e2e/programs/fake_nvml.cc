// Stands in for NVIDIA's library on a machine with two GPUs, or FAKE_NVML_GPUS of them up to 8. The
// UUID of GPU N begins GPU-NNNNNNNN-, and it has 5 + N GiB in use. Only the first reports its
// utilisation; under MIG none does.

#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr int kNotSupported = 3;
unsigned devices[] = {0, 1, 2, 3, 4, 5, 6, 7};

}  // namespace

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  const char* chosen = std::getenv("FAKE_NVML_GPUS");
  *count = chosen == nullptr ? 2 : std::strtoul(chosen, nullptr, 10);
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned** device) {
  *device = &devices[index];
  return 0;
}

int nvmlDeviceGetUUID(const unsigned* device, char* uuid, unsigned size) {
  std::snprintf(uuid, size, "GPU-%08x-aaaa-bbbb-cccc-dddddddddddd", *device * 0x11111111U);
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
