#ifndef OUTFEED_CLIENT_CPP_SPOOL_QUOTA_H_
#define OUTFEED_CLIENT_CPP_SPOOL_QUOTA_H_

#include <cstdint>
#include <filesystem>

namespace outfeed {

// The bytes that the user may still write in `folder`, or UINT64_MAX if no quota is known. It asks
// quota(1), which unlike the kernel knows NFS's quotas too, and may take two seconds.
uint64_t LeftOfQuota(const std::filesystem::path& folder);

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_SPOOL_QUOTA_H_
