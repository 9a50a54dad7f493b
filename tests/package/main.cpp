float small_layer();

int main() { return small_layer() == 15 ? 0 : 1; }
