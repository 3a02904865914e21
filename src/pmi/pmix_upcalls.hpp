#pragma once

#include "pmi/pmix_library.hpp"
#include "pmi/session.hpp"

namespace weft::pmi {

/// What libpmix's server asks of its host, answered from `session`. Once in a process.
pmix_server_module_t pmix_upcalls(Session& session, bool asks_nodes);

}  // namespace weft::pmi
