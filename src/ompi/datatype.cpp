#include "ompi/datatype.hpp"

namespace weft::ompi {

Convertor::Convertor(const Data& data, bool sending) {
  OBJ_CONSTRUCT(&convertor_, opal_convertor_t);
  const auto prepare = sending ? opal_convertor_copy_and_prepare_for_send : opal_convertor_copy_and_prepare_for_recv;
  prepare(ompi_mpi_local_convertor, &data.type->super, data.count, data.base, 0, &convertor_);
}

Convertor::~Convertor() { OBJ_DESTRUCT(&convertor_); }

void Data::pack(link::Room to) const {
  iovec part{to.data(), to.size()};
  uint32_t part_count = 1;
  size_t packed = to.size();
  if (!to.empty()) {
    opal_convertor_pack(Convertor(*this, true).get(), &part, &part_count, &packed);
  }
}

void Data::unpack(link::Bytes from) const {
  iovec part{const_cast<std::byte*>(from.data()), from.size()};
  uint32_t part_count = 1;
  size_t unpacked = from.size();
  if (!from.empty()) {
    opal_convertor_unpack(Convertor(*this, false).get(), &part, &part_count, &unpacked);
  }
}

void Runs::refill() {
  size_t bytes = 0;
  next_ = 0;
  count_ = convertor_ ? runs_.size() : 0;
  if (convertor_) {
    opal_convertor_raw(convertor_->get(), runs_.data(), &count_, &bytes);
  }
  if (bytes == 0) {
    throw MpiError{MPI_ERR_TYPE};
  }
}

}  // namespace weft::ompi
