#include "sockets/owner.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace outfeed {
namespace {

// With no `peer`, it asks for a listener.
absl::StatusOr<uid_t> AskForOwner(const SocketAddress& own, const SocketAddress* peer) {
  const uint8_t family = absl::StrContains(own.host, ':') ? AF_INET6 : AF_INET;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question = {{.nlmsg_len = sizeof(question),
                 .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                 .nlmsg_flags = NLM_F_REQUEST},
                {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP}};
  inet_diag_sockid& id = question.body.id;
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  id.idiag_sport = htons(own.port);
  id.idiag_dport = htons(peer == nullptr ? 0 : peer->port);
  if (inet_pton(family, own.host.c_str(), id.idiag_src) != 1 ||
      (peer != nullptr && inet_pton(family, peer->host.c_str(), id.idiag_dst) != 1)) {
    return absl::InvalidArgumentError(absl::StrCat("no socket can be at \"", own.host, "\""));
  }

  constexpr char kDoing[] = "asking the kernel who holds a socket";
  const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (kernel < 0) return absl::ErrnoToStatus(errno, kDoing);
  const absl::Cleanup closing = [kernel] { close(kernel); };
  struct {
    nlmsghdr header;
    union {
      inet_diag_msg found;
      nlmsgerr failure;
    };
  } answer = {};
  // The kernel answers within the send.
  if (send(kernel, &question, sizeof(question), 0) < 0 ||
      recv(kernel, &answer, sizeof(answer), MSG_DONTWAIT) < 0) {
    return absl::ErrnoToStatus(errno, kDoing);
  }
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return absl::ErrnoToStatus(-answer.failure.error, kDoing);
  }
  // A closed socket may be shown as root's, and a missing connection as the listener of its port.
  if (answer.found.idiag_inode == 0 ||
      (answer.found.idiag_state == TCP_LISTEN) != (peer == nullptr)) {
    return absl::ErrnoToStatus(ENOENT, kDoing);
  }
  return answer.found.idiag_uid;
}

}  // namespace

absl::StatusOr<uid_t> OwnerOfConnection(const SocketAddress& from, const SocketAddress& to) {
  return AskForOwner(from, &to);
}

absl::StatusOr<uid_t> OwnerOfListener(const SocketAddress& address) {
  return AskForOwner(address, nullptr);
}

absl::Status CheckOwnersAreKnown() {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const absl::Cleanup closing = [listener] { close(listener); };
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (bind(listener, generic, size) != 0 || listen(listener, 1) != 0 ||
      getsockname(listener, generic, &size) != 0) {
    return absl::ErrnoToStatus(errno, "listening on loopback");
  }
  return OwnerOfListener({"127.0.0.1", ntohs(address.sin_port)}).status();
}

}  // namespace outfeed
