// The dashboard's files, which are built into the program. Any thread may use them.

#ifndef OUTFEED_SERVER_WEB_ASSETS_H_
#define OUTFEED_SERVER_WEB_ASSETS_H_

#include <span>
#include <string_view>

namespace outfeed {

// The page may load only this server's files and call only this server. No text can become script
// or markup in it, and no other page may frame it.
inline constexpr char kContentSecurityPolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

struct WebAsset {
  // "/" for the page, and "/assets/NAME" for what it loads.
  std::string_view path;
  std::string_view content_type;
  // With its quotes.
  std::string_view etag;
  std::string_view body;
  std::string_view gzipped_body;
};

std::span<const WebAsset> WebAssets();

}  // namespace outfeed

#endif  // OUTFEED_SERVER_WEB_ASSETS_H_
