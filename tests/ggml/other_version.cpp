// Preloaded, it makes ggml seem to be a version that the plug-in does not know.
extern "C" const char* ggml_version() { return "0.9.4"; }
