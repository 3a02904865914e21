#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "ofi/fabric.hpp"
#include "ofi/waitable.hpp"

/// Waiting for several objects at once.
namespace weft::ofi {

class Domain;

/// Its members all ring its one alarm.
class WaitSet final : public Object<WaitSet, fid_wait>, public Waitable {
 public:
  WaitSet(Fabric& fabric, const fi_wait_attr& attributes);
  using Object::from;

  int control(int command, void* argument) const { return control_wait(command, argument); }
  void add(Waitable& member);
  void remove(Waitable& member);

  bool progress() override { return any(&Waitable::progress); }
  void idle() override;
  void hand_over() override;
  bool has_news() override { return any(&Waitable::has_news); }

 private:
  bool any(bool (Waitable::*question)());

  Use<Fabric> fabric_;
  std::mutex mutex_;
  std::vector<Waitable*> members_;
};

class PollSet : public Object<PollSet, fid_poll> {
 public:
  explicit PollSet(Domain& domain);
  ~PollSet();

  int poll(std::span<void*> contexts);
  int add(struct fid* object);
  int remove(struct fid* object);

 private:
  struct Member;

  Use<Domain> domain_;
  std::mutex mutex_;
  std::vector<Member> members_;
};

/// fi_trywait: 0 if the caller may now sleep on the objects' descriptors.
int try_wait(std::span<fid*> objects);

}  // namespace weft::ofi
