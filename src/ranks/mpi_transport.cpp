#include <climits>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <limits>
#include <vector>

#include "repro/mpi.h"
#include "repro/mpi.hpp"
#include "src/capi/communicator.hpp"
#include "src/core/ranks/collectives.hpp"

namespace repro {
namespace {

using core::Slices;

void check_mpi(int code, const char* function) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(code, text, &length);
  core::fail(Status::transport_error, function, " failed: ", text);
}

#define REPRO_MPI(function, ...) check_mpi(function(__VA_ARGS__), #function)

bool mpi_is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

// Any other call would end the process.
void require_mpi(const char* operation) {
  if (mpi_is_running()) return;
  core::fail(Status::invalid_argument, operation, ": it must come between MPI_Init and MPI_Finalize");
}

template <class Handle, int (*kFree)(Handle*)>
struct Owned {
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  explicit Owned(Handle none) : handle(none), none_(none) {}
  ~Owned() {
    if (handle != none_ && mpi_is_running()) kFree(&handle);
  }

  Handle handle;

 private:
  Handle none_;
};

class MpiTransport final : public core::Transport {
 public:
  explicit MpiTransport(MPI_Comm callers) {
    REPRO_MPI(MPI_Comm_dup, callers, &comm_.handle);
    REPRO_MPI(MPI_Comm_set_errhandler, comm_.handle, MPI_ERRORS_RETURN);
    REPRO_MPI(MPI_Comm_rank, comm_.handle, &rank);
    REPRO_MPI(MPI_Comm_size, comm_.handle, &ranks);
    for (std::vector<int>* list : {&counts_, &offsets_, &inbox_counts_, &inbox_offsets_}) list->resize(ranks);
    default_buffer_bytes = 16 << 20;
    // A piece is then added, and passed on, while it is in the cache.
    best_message_bytes = (ranks <= 4 ? 128 : 64) << 10;
  }

  std::byte* allocate_buffer(std::size_t bytes) override {
    constexpr std::size_t kPageBytes = 4096;
    buffer_.reset(
        static_cast<std::byte*>(std::aligned_alloc(kPageBytes, arith::round_up(bytes, kPageBytes))));
    if (!buffer_) core::fail(Status::out_of_memory, "no memory for a buffer of ", bytes, " bytes");
    return buffer_.get();
  }

  void all_to_all(const std::byte* data, const Slices& slices, std::byte* inbox,
                  std::int64_t inbox_pitch) override {
    describe(slices);
    for (int peer = 0; peer < ranks; ++peer) {
      inbox_counts_[peer] = counts_[rank];
      inbox_offsets_[peer] = static_cast<int>(peer * inbox_pitch);
    }
    counts_[rank] = inbox_counts_[rank] = 0;
    if (slices.offset(ranks - 1) > INT_MAX) return all_to_all_from_afar(data, slices, inbox);
    REPRO_MPI(MPI_Alltoallv, data, counts_.data(), offsets_.data(), MPI_BYTE, inbox, inbox_counts_.data(),
              inbox_offsets_.data(), MPI_BYTE, comm_.handle);
  }

  void all_gather(std::byte* data, const Slices& slices) override {
    describe(slices);
    REPRO_MPI(MPI_Allgatherv, MPI_IN_PLACE, 0, MPI_BYTE, data, counts_.data(), offsets_.data(), MPI_BYTE,
              comm_.handle);
  }

  void gather_records(std::span<std::byte> records) override {
    REPRO_MPI(MPI_Allgather, MPI_IN_PLACE, 0, MPI_BYTE, records.data(),
              static_cast<int>(records.size() / ranks), MPI_BYTE, comm_.handle);
  }

  void add_integers(std::span<std::int64_t> values) override {
    REPRO_MPI(MPI_Allreduce, MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T,
              MPI_SUM, comm_.handle);
  }

  void wait() override {}

 private:
  void describe(const Slices& slices) {
    for (int peer = 0; peer < ranks; ++peer) {
      counts_[peer] = static_cast<int>(slices.size(peer));
      offsets_[peer] = static_cast<int>(slices.offset(peer));
    }
  }

  // Only a datatype can hold an offset that is too large for an int.
  void all_to_all_from_afar(const std::byte* data, const Slices& slices, std::byte* inbox) {
    std::deque<Owned<MPI_Datatype, MPI_Type_free>> owners;
    std::vector<MPI_Datatype> types(ranks);
    for (int peer = 0; peer < ranks; ++peer) {
      const MPI_Aint offset = slices.offset(peer);
      MPI_Datatype& type = owners.emplace_back(MPI_DATATYPE_NULL).handle;
      REPRO_MPI(MPI_Type_create_hindexed, 1, &counts_[peer], &offset, MPI_BYTE, &type);
      REPRO_MPI(MPI_Type_commit, &type);
      types[peer] = type;
      counts_[peer] = std::min(counts_[peer], 1);
      offsets_[peer] = 0;
    }
    const std::vector<MPI_Datatype> bytes(ranks, MPI_BYTE);
    REPRO_MPI(MPI_Alltoallw, data, counts_.data(), offsets_.data(), types.data(), inbox, inbox_counts_.data(),
              inbox_offsets_.data(), bytes.data(), comm_.handle);
  }

  Owned<MPI_Comm, MPI_Comm_free> comm_{MPI_COMM_NULL};
  std::unique_ptr<std::byte, void (*)(void*)> buffer_{nullptr, std::free};
  std::vector<int> counts_, offsets_, inbox_counts_, inbox_offsets_;
};

// MPI's own buffers may have any alignment, and no exception may cross it.
void merge_accumulators(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
  for (std::size_t offset = 0; offset < *count * sizeof(Accumulator); offset += sizeof(Accumulator)) {
    Accumulator addend;
    Accumulator total;
    std::memcpy(&addend, static_cast<const std::byte*>(in) + offset, sizeof addend);
    std::memcpy(&total, static_cast<const std::byte*>(in_out) + offset, sizeof total);
    try {
      total.merge(addend);
    } catch (const std::exception&) {
      total.add(std::numeric_limits<double>::quiet_NaN());
    }
    std::memcpy(static_cast<std::byte*>(in_out) + offset, &total, sizeof total);
  }
}

}  // namespace

Communicator mpi_communicator(const Context& context, MPI_Comm comm, const CommunicatorOptions& options) {
  constexpr core::ViewChecks kChecks{"mpi_communicator"};
  require_mpi(kChecks.operation);
  if (core::Backend::of(context).gpu() != nullptr) {
    core::fail(Status::unsupported,
               "mpi_communicator: MPI takes a CPU context; the nearest for a GPU is NCCL");
  }
  if (comm == MPI_COMM_NULL) kChecks.refuse("comm is MPI_COMM_NULL");
  int has_two_groups = 0;
  REPRO_MPI(MPI_Comm_test_inter, comm, &has_two_groups);
  if (has_two_groups != 0) kChecks.refuse("comm is an inter-communicator");
  return Communicator(
      std::make_unique<core::Collectives>(context, std::make_unique<MpiTransport>(comm), options));
}

MPI_Datatype mpi_accumulator_type() {
  require_mpi("mpi_accumulator_type");
  static_assert(std::is_trivially_copyable_v<Accumulator>);
  static MPI_Datatype type = [] {
    MPI_Datatype made = MPI_DATATYPE_NULL;
    REPRO_MPI(MPI_Type_contiguous, sizeof(Accumulator), MPI_BYTE, &made);
    REPRO_MPI(MPI_Type_commit, &made);
    return made;
  }();
  return type;
}

MPI_Op mpi_accumulator_sum() {
  require_mpi("mpi_accumulator_sum");
  static MPI_Op operation = [] {
    MPI_Op made = MPI_OP_NULL;
    REPRO_MPI(MPI_Op_create, merge_accumulators, /*commute=*/1, &made);
    return made;
  }();
  return operation;
}

}  // namespace repro

using namespace repro::capi;

repro_status repro_communicator_create_mpi(const repro_context* context, MPI_Comm comm,
                                           const repro_communicator_options* options,
                                           repro_communicator** communicator) {
  return create_communicator(repro::mpi_communicator, context, comm, options, communicator);
}

repro_status repro_mpi_accumulator(MPI_Datatype* type, MPI_Op* sum) {
  static_assert(sizeof(repro_accumulator) == sizeof(repro::Accumulator));
  return guarded([&] {
    MPI_Op& operation = required(sum, "sum");
    required(type, "type") = repro::mpi_accumulator_type();
    operation = repro::mpi_accumulator_sum();
  });
}
