// llama-logits MODEL FOLDER [NAME=VALUE]...
//
// Runs one prompt through llama.cpp in several ways, and writes each way's logits to a file in the folder.
#include <llama.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int kPromptTokens = 130;
constexpr int kSequences = 3;
constexpr int kBatchTokens = 512;

std::string& setting(const std::string& name) {
  static std::map<std::string, std::string> all{{"devices", ""},    {"layers", "99"}, {"flash", "1"},
                                                {"cache", "f16"},   {"cells", "768"}, {"ways", ""},
                                                {"embeddings", ""}, {"load", ""},     {"shift", "0"}};
  return all.at(name);
}

void require(bool holds, const std::string& failure) {
  if (!holds) throw std::runtime_error(failure);
}

std::vector<std::string> listed(const std::string& key) {
  std::vector<std::string> names;
  std::istringstream text(setting(key));
  for (std::string name; std::getline(text, name, ',');) names.push_back(name);
  return names;
}

ggml_backend_dev_t device_named(const std::string& name) {
  ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str());
  require(device != nullptr, "there is no device " + name);
  return device;
}

struct Shape {
  unsigned micro_batch = kBatchTokens;
  int threads = 1;
  bool is_unified = true;
};

// A context. Each sequence has a text of its own, and the logits of the prompt's are kept.
class Run {
 public:
  static constexpr int kPrompt = 0;

  Run(llama_model* model, const Shape& shape)
      : vocabulary_(llama_vocab_n_tokens(llama_model_get_vocab(model))),
        logits_(kPromptTokens * vocabulary_) {
    const std::map<std::string, ggml_type> types{
        {"f16", GGML_TYPE_F16}, {"bf16", GGML_TYPE_BF16}, {"q8_0", GGML_TYPE_Q8_0}, {"q4_0", GGML_TYPE_Q4_0}};
    llama_context_params options = llama_context_default_params();
    options.n_ctx = std::stoi(setting("cells"));
    options.n_batch = kBatchTokens;
    options.n_ubatch = shape.micro_batch;
    options.n_seq_max = kSequences;
    options.n_threads = options.n_threads_batch = shape.threads;
    options.kv_unified = shape.is_unified;
    options.swa_full = false;
    options.flash_attn_type =
        setting("flash") == "1" ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    options.type_k = types.at(setting("cache"));
    // Only flash attention takes quantised values.
    options.type_v =
        setting("flash") == "1" || !ggml_is_quantized(options.type_k) ? options.type_k : GGML_TYPE_F16;
    context_.reset(llama_init_from_model(model, options));
    require(context_ != nullptr, "llama.cpp made no context");
  }

  // Adds positions of a text to the next batch.
  void add(int sequence, int text, int first, int end) {
    for (int position = first; position < end; ++position) queued_.push_back({sequence, text, position});
  }

  void decode() {
    llama_batch batch = llama_batch_init(kBatchTokens, 0, 1);
    for (const auto& [sequence, text, position] : queued_) {
      const int i = batch.n_tokens++;
      batch.token[i] = (position * position + 37 * position + 101 * text) % vocabulary_;
      batch.pos[i] = position;
      batch.n_seq_id[i] = 1;
      batch.seq_id[i][0] = sequence;
      batch.logits[i] = static_cast<std::int8_t>(text == kPrompt);
    }
    const int status = llama_decode(context_.get(), batch);
    llama_batch_free(batch);
    require(status == 0, "llama_decode gave " + std::to_string(status));
    for (int i = 0; i < std::ssize(queued_); ++i) {
      if (queued_[i].text != kPrompt) continue;
      std::copy_n(llama_get_logits_ith(context_.get(), i), vocabulary_,
                  &logits_[queued_[i].position * vocabulary_]);
    }
    queued_.clear();
  }

  void decode(int sequence, int text, int first, int end) {
    add(sequence, text, first, end);
    decode();
  }

  void forget(int sequence, int first) {
    require(llama_memory_seq_rm(llama_get_memory(context_.get()), sequence, first, -1),
            "llama.cpp kept some cells");
  }

  // As --context-shift does, drops the prompt's first token and moves the others up.
  void shift() {
    llama_memory_seq_rm(llama_get_memory(context_.get()), 0, 0, 1);
    llama_memory_seq_add(llama_get_memory(context_.get()), 0, 1, -1, -1);
    decode(0, 1, kPromptTokens - 1, kPromptTokens);
  }

  void save_and_restore(int from, int to) {
    std::vector<std::uint8_t> state(llama_state_seq_get_size(context_.get(), from));
    llama_state_seq_get_data(context_.get(), state.data(), state.size(), from);
    forget(from, 0);
    require(llama_state_seq_set_data(context_.get(), state.data(), state.size(), to) > 0,
            "llama.cpp restored nothing");
  }

  void write(const std::filesystem::path& path) const {
    std::ofstream file(path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(logits_.data()),
               static_cast<std::streamsize>(logits_.size() * sizeof(float)));
    require(file.flush().good(), "cannot write " + path.string());
  }

 private:
  struct Token {
    int sequence, text, position;
  };

  std::unique_ptr<llama_context, decltype(&llama_free)> context_{nullptr, llama_free};
  int vocabulary_;
  std::vector<float> logits_;
  std::vector<Token> queued_;
};

void all_at_once(Run& run) { run.decode(0, Run::kPrompt, 0, kPromptTokens); }

void the_end_by_tokens(Run& run) {
  run.decode(0, Run::kPrompt, 0, 110);
  for (int position = 110; position < kPromptTokens; ++position)
    run.decode(0, Run::kPrompt, position, position + 1);
}

// The later keys take freed cells before the earlier ones.
void wrapped(Run& run) {
  run.decode(1, 1, 0, 53);
  run.decode(0, Run::kPrompt, 0, 60);
  run.forget(1, 0);
  run.decode(0, Run::kPrompt, 60, kPromptTokens);
}

void among_neighbours(Run& run) {
  for (int step = 0; step < 10; ++step) {
    run.add(0, 1, 5 * step, 5 * step + 5);
    run.add(1, Run::kPrompt, 13 * step, 13 * step + 13);
    run.add(2, 2, 9 * step, 9 * step + 9);
    run.decode();
  }
}

// Each batch ends with a wrong draft.
void speculating(Run& run) {
  run.decode(0, Run::kPrompt, 0, 100);
  for (int position = 100; position < kPromptTokens; position += 3) {
    run.add(0, Run::kPrompt, position, position + 3);
    run.decode(0, 1, position + 3, position + 5);
    run.forget(0, position + 3);
  }
}

void restored(Run& run) {
  run.decode(1, 1, 0, 5);
  run.decode(0, Run::kPrompt, 0, 70);
  run.decode(1, 1, 5, 12);
  run.save_and_restore(0, 2);
  run.decode(2, Run::kPrompt, 70, kPromptTokens);
}

struct Way {
  const char* name;
  Shape shape;
  void (*steps)(Run& run);
};

constexpr Way kWays[] = {{"prefill", {}, all_at_once},
                         {"micro-batches", {.micro_batch = 7}, all_at_once},
                         {"threads", {.threads = 2}, all_at_once},
                         {"decoding", {}, the_end_by_tokens},
                         {"wrapped", {}, wrapped},
                         {"neighbours", {}, among_neighbours},
                         {"streams", {.is_unified = false}, among_neighbours},
                         {"speculating", {}, speculating},
                         {"restored", {}, restored}};

void run_each_way(const char* path, const std::filesystem::path& folder) {
  std::vector<ggml_backend_dev_t> devices;
  for (const std::string& name : listed("devices")) devices.push_back(device_named(name));
  devices.push_back(nullptr);
  const std::vector<float> even_shares(llama_max_devices(), 1);
  llama_model_tensor_buft_override placed[2] = {};
  for (const std::string& name : listed("embeddings"))
    placed[0] = {"token_embd", ggml_backend_dev_buffer_type(device_named(name))};

  llama_model_params options = llama_model_default_params();
  options.devices = devices.data();
  options.tensor_split = even_shares.data();
  options.tensor_buft_overrides = placed;
  options.n_gpu_layers = std::stoi(setting("layers"));
  const std::unique_ptr<llama_model, decltype(&llama_model_free)> model(
      llama_model_load_from_file(path, options), llama_model_free);
  require(model != nullptr, "llama.cpp loaded no model");

  const std::vector<std::string> chosen = listed("ways");
  for (const Way& way : kWays) {
    if (!chosen.empty() && std::ranges::count(chosen, way.name) == 0) continue;
    Run run(model.get(), way.shape);
    way.steps(run);
    if (setting("shift") == "1") run.shift();
    run.write(folder / way.name);
  }
}

}  // namespace

int main(int count, char** arguments) try {
  require(count >= 3, "usage: llama-logits MODEL FOLDER [NAME=VALUE]...");
  for (int i = 3; i < count; ++i) {
    const std::string given = arguments[i];
    setting(given.substr(0, given.find('='))) = given.substr(given.find('=') + 1);
  }
  llama_log_set(
      [](ggml_log_level level, const char* text, void*) {
        if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
      },
      nullptr);
  ggml_backend_load_all();
  for (const std::string& library : listed("load")) ggml_backend_load(library.c_str());
  run_each_way(arguments[1], arguments[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "llama-logits: %s\n", error.what());
  return 2;
}
