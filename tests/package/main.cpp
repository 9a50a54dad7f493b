float two_times_three_plus_four_times_one();

int main() { return two_times_three_plus_four_times_one() == 10 ? 0 : 1; }
