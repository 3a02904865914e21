#include "ofi/transfers.hpp"

namespace weft::ofi {

void throw_bad_list(std::span<const iovec> parts) {
  if (parts.size() > link::Buffers::parts_max) {
    throw Error(FI_EINVAL, "a transfer has up to ", link::Buffers::parts_max, " buffers (iov_limit), not ",
                parts.size());
  }
  const bool has_null = parts.data() == nullptr || std::any_of(parts.begin(), parts.end(), [](const iovec& part) {
                          return part.iov_base == nullptr && part.iov_len != 0;
                        });
  throw has_null ? Error(FI_EINVAL, "a buffer is null")
                 : Error(FI_EMSGSIZE, "the buffers are larger than max_msg_size");
}

void throw_bad_flags(uint64_t flags) {
  throw Error(FI_EBADFLAGS, "the flags 0x", os::Hex{flags}, " have no meaning for this transfer");
}

void throw_large_inject(size_t size) {
  throw Error(FI_EMSGSIZE, "an inject has up to ", core::wire::inject_bytes_max, " bytes (inject_size), not ", size);
}

fi_ops_collective collective_operations{sizeof(fi_ops_collective),
                                        not_offered,
                                        not_offered,
                                        not_offered,
                                        not_offered,
                                        not_offered,
                                        not_offered,
                                        not_offered,
                                        not_offered,
                                        not_offered,
                                        not_offered,
                                        not_offered};

}  // namespace weft::ofi
