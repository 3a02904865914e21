#include "core/rma/initiator.hpp"

namespace weft::core {

link::Failure failure_of(wire::AccessError error, const os::Text& what) {
  const auto because = [&](int code, const char* reason) { return link::Failure::of(code, what, ": ", reason); };
  switch (error) {
    case wire::AccessError::no_such_key:
      return because(FI_EKEYREJECTED, "no region has that key; the key is wrong, or the region was closed");
    case wire::AccessError::out_of_bounds:
      return because(FI_EINVAL, "the range is out of the region's bounds");
    case wire::AccessError::no_access:
      return because(FI_EACCES, "the region was not registered with that access right");
    case wire::AccessError::wrong_auth_key:
      return because(FI_EACCES, "the region has another authorization key than the endpoint, so access is denied");
    case wire::AccessError::unmapped:
      return because(FI_EFAULT, "a page there is not mapped, or is protected");
    default:
      return because(FI_EINVAL, "an operand straddles two parts of the region");
  }
}

}  // namespace weft::core
