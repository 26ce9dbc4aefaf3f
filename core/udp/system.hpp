// Thin wrappers over what Linux provides.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <utility>

#include "engine/types.hpp"

namespace plait::udp {

using namespace engine;

inline Time clock_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;

  static SocketAddress of(const wire::IpAddress& ip, uint16_t port) {
    SocketAddress address{.v6 = {}};
    address.v4.sin_family = ip.is_v6() ? AF_INET6 : AF_INET;
    address.v4.sin_port = htons(port);  // at the same place in both
    void* bytes = ip.is_v6() ? static_cast<void*>(&address.v6.sin6_addr) : &address.v4.sin_addr;
    std::memcpy(bytes, ip.bytes.data(), ip.size);
    return address;
  }

  bool is_v6() const { return any.sa_family == AF_INET6; }
  socklen_t size() const { return is_v6() ? sizeof v6 : sizeof v4; }
  uint16_t port() const { return ntohs(v4.sin_port); }

  wire::IpAddress ip() const {
    wire::IpAddress ip{.size = static_cast<uint8_t>(is_v6() ? 16 : 4)};
    const void* bytes = is_v6() ? static_cast<const void*>(&v6.sin6_addr) : &v4.sin_addr;
    std::memcpy(ip.bytes.data(), bytes, ip.size);
    return ip;
  }
};

}  // namespace plait::udp
