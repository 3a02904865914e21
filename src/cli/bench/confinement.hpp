#pragma once

// What a rank may use of the machine.

#include <span>
#include <vector>

namespace weft::cli::bench {

/// The processors that this process may use, ordered so that the first two are different cores if any are.
std::vector<int> usable_cpus();

/// Confines the calling thread, and those that it starts.
void pin_to(std::span<const int> cpus);

/// Makes process_vm_readv and process_vm_writev fail with EPERM from now on, as they do in most containers.
void refuse_cross_memory();

}  // namespace weft::cli::bench
