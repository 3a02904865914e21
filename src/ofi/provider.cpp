#include "ofi/provider.hpp"

#include <rdma/providers/fi_log.h>

#include <cstdio>

#include "ofi/fabric.hpp"
#include "os/exit_status.hpp"
#include "os/log.hpp"
#include "os/process.hpp"
#include "runtime/endpoint_group.hpp"
#include "runtime/settings.hpp"

namespace weft::ofi {
namespace {

template <const Persona& persona>
int get_info_as(uint32_t version, const char* node, const char* service, uint64_t flags, const fi_info* hints,
                fi_info** result) {
  return get_info(persona, version, node, service, flags, hints, result);
}

template <const Persona& persona>
int open_fabric_as(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
  return open<Fabric>(fabric, persona, required(attributes, "attr"), context);
}

template <const Persona& persona>
constexpr fi_provider provider_as{.version = FI_VERSION(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR),
                                  .name = persona.name,
                                  .getinfo = guarded<get_info_as<persona>>,
                                  .fabric = guarded<open_fabric_as<persona>>,
                                  .cleanup = runtime::close_endpoints_at_exit};

// Writable, because libfabric keeps its own flags in them.
constinit Providers providers{provider_as<as_weft>, provider_as<as_gni>};

void write_log(os::Severity severity, const os::Text& text) {
  if (severity == os::Severity::alert) {
    std::fprintf(stderr, "weft: %s: %s\n", os::process_name().c_str(), text.c_str());
  }
  const fi_log_level level = severity == os::Severity::information ? FI_LOG_INFO : FI_LOG_WARN;
  if (fi_log_enabled(&provider(), level, FI_LOG_CORE) != 0) {
    fi_log(&provider(), level, FI_LOG_CORE, "weft", 0, "%s\n", text.c_str());
  }
}

}  // namespace

fi_provider& provider() { return providers.weft; }

}  // namespace weft::ofi

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  using namespace weft::ofi;
  // The alias library calls this too.
  if (providers.weft.fi_version == 0) {
    // libfabric skips a provider whose version is below the one asked for, and the ABI only ever grows at the tail.
    providers.weft.fi_version = providers.gni.fi_version = fi_version();
    weft::os::log_sink = write_log;
    // So that `fi_info -e` lists them. All are strings, as libfabric knows no units and takes a wrong value for zero.
    for (const auto& definition : weft::runtime::setting_definitions()) {
      fi_param_define(&providers.weft, definition.name, FI_PARAM_STRING, "%s", definition.help);
    }
    weft::os::watch_exit_status();
  }
  return &providers.weft;
}
