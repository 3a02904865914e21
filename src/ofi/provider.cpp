#include "ofi/provider.hpp"

#include <dlfcn.h>
#include <rdma/providers/fi_log.h>
#include <unistd.h>

#include <cstdio>

#include "link/kernel/kernel_network.hpp"
#include "ofi/fabric.hpp"
#include "os/environment.hpp"
#include "os/exit_status.hpp"
#include "os/log.hpp"
#include "os/parse.hpp"
#include "runtime/alerts.hpp"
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

// Of two providers with one name, libfabric keeps the one with the higher version. Its own tcp is at 206.0 in 2.6.
template <const Persona& persona>
constexpr fi_provider provider_as{.version = FI_VERSION(persona.is_tcp ? 9999 : WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR),
                                  .name = persona.name,
                                  .getinfo = guarded<get_info_as<persona>>,
                                  .fabric = guarded<open_fabric_as<persona>>,
                                  .cleanup = runtime::close_endpoints_at_exit};

// Writable, because libfabric keeps its own flags in them.
constinit Providers providers{provider_as<as_weft>, provider_as<as_gni>, provider_as<as_tcp>};

// MPICH's built-in libfabric hides its functions, and the one that weft is linked to has then never read FI_LOG_LEVEL.
bool is_called_by_other_libfabric = false;

bool is_in_log_level(fi_log_level level) {
  const std::string wanted = os::from_environment("FI_LOG_LEVEL");
  return os::is_one_of(wanted, {"info", "debug"}) || (level == FI_LOG_WARN && os::is_one_of(wanted, {"warn", "trace"}));
}

void write_log(os::Severity severity, const os::Text& text) {
  runtime::print_if_alert(severity, text);
  const fi_log_level level = severity == os::Severity::information ? FI_LOG_INFO : FI_LOG_WARN;
  if (is_called_by_other_libfabric) {
    if (is_in_log_level(level)) {
      std::fprintf(stderr, "libfabric:%d:weft: %s\n", getpid(), text.c_str());
    }
  } else if (fi_log_enabled(&provider(), level, FI_LOG_CORE) != 0) {
    fi_log(&provider(), level, FI_LOG_CORE, "weft", 0, "%s\n", text.c_str());
  }
}

bool is_in_linked_libfabric(const void* code) {
  Dl_info caller{};
  Dl_info linked{};
  return dladdr(code, &caller) != 0 && dladdr(reinterpret_cast<void*>(&fi_version), &linked) != 0 &&
         caller.dli_fbase == linked.dli_fbase;
}

}  // namespace

fi_provider& provider() { return providers.weft; }

}  // namespace weft::ofi

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  using namespace weft::ofi;
  // An alias library calls this too.
  if (providers.weft.fi_version == 0) {
    // libfabric skips a provider whose version is below the one asked for. copy_of() suits every release.
    providers.weft.fi_version = providers.gni.fi_version = providers.tcp.fi_version =
        std::max<uint32_t>(fi_version(), FI_VERSION(2, 0xffff));
    is_called_by_other_libfabric = !is_in_linked_libfabric(__builtin_return_address(0));
    weft::os::log_sink = write_log;
    weft::link::kernel::watch_forks();
    // So that `fi_info -e` lists them. All are strings, as libfabric knows no units and takes a wrong value for zero.
    for (const auto& definition : weft::runtime::setting_definitions()) {
      fi_param_define(&providers.weft, definition.name, FI_PARAM_STRING, "%s", definition.help);
    }
    weft::os::watch_exit_status();
  }
  return &providers.weft;
}
