#include "server/store/store.h"

#include <utility>

namespace outfeed {

KeyRange KeyRange::Only(std::string_view key) {
  return {std::string(key), std::string(key) + '\0'};
}

KeyRange KeyRange::WithPrefix(std::string_view prefix) {
  std::string end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  return {std::string(prefix), std::move(end)};
}

}  // namespace outfeed
