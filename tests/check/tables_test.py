"""What counts in a text table, and what is presentation. A slash in these texts is a line end."""

import unittest

from harness import CheckCase, floats


def lines(*texts):
    return [text.replace("/", "\n") + "\n" for text in texts]


class Tables(CheckCase):
    def test_differences(self):
        for template, a, b in (
            ("name\tloss\tacc/layer 1\t{}\t0.3/beta\t1.25\t0.3/gamma\t3.5\t0.3", 0.51, 9.99),
            ("name\t{}/layer 1\t0.5\t0.3/layer 2\t1.5\t0.3", "loss\tacc", "acc\tloss"),
            ("final loss: {}/accuracy: 0.9", 0.51, 9.99),
            ("final loss: {}/accuracy: 0.9", 0.51, "nan"),
            ("final loss: {}/accuracy: 0.9", 0.51, "failed"),
            ("final loss: {}/accuracy: 0.9", "0,051", "0,51"),
            ("final {}: 0.51/accuracy: 0.9", "loss", "gain"),
            ("# seed {}/1.5", 1, 2),
            ("1.5 # took {} s/2.5", 1, 2),
            ("1.5/2.5/# sum={}", 4, 5),
            ("{}/1.5,2.5", "loss,acc", "acc,loss"),
            ("{}/1.5,2.5", "loss,acc", "loss,f1"),
            ("{}/1.5,2.5", "x,X", "X,x"),
            ("{}/1.5,cat", "guess,truth", "truth,guess"),
            ("{}", "1.5,cat,2.5", "1.5,2.5,cat"),
            ("token,p/{}cat,0.5", "##ing,0.25/", ""),
            ("token,p/{}/cat,0.5", "#,0.25/##ing,1", "##ing,1/#,0.25"),
            ("# {}/1.5 2.5", "loss acc", "acc loss"),
            ("train,train/{}/1.5,2.5", "loss,acc", "acc,loss"),
            ("{}", "1.00000000000000000011", "1.00000000000000000022"),
            ("{}", "1.0000000000000001", "1.0"),
            ("{}", "9007199254740993.0", "9007199254740992.0"),
            ("0.5,{}", 9007199254740993, 9007199254740992),
            ("{}", 15511210043330985984000000, 15511210043330985984000001),
            ("({}+1j)", "1.00000000000000000011", "1.00000000000000000022"),
            ('token,p/"{}",0.5', " cat", "cat"),
            ("token,p/{},0.5", " cat", "cat"),
            ("{}/1.5,2.5", "final loss 0.51", "final loss,failed"),
            ("{}/dog,1.5", "cat,", "rat,"),
            ("token,p/cat,0.5/{},0.25", 7, 8),
            ("{},0.5/7,0.25", "cat", "rat"),
            ("1.5,{}", "nan(0x1)", "nan(0x2)"),
            ("1.5,{}", "nan(snan)", "nan"),
            ("# loss {}/1.5", "nan(0x1)", "nan(0x2)"),
        ):
            self.differ_everywhere(".csv", *lines(template.format(a), template.format(b)))

    def test_presentation(self):
        for a, b in (
            ("loss,acc/1.5,2.5", "acc,loss/2.5,1.5"),
            ("loss,acc/1.5,2.5", "# acc loss/2.5 1.5"),
            ("val_loss,acc/1.5,2.5", '"Val Loss";ACC/1,5;2,5'),
            ("a,b,x/cat,dog,1.5", "x,b,a/1.5,dog,cat"),
            ("a,b/1.5,2.5", ",b,a/0,2.5,1.5"),
            ("a,b/1.5,2.5", "0,1/1.5,2.5"),
            ("t,p/##ing,0.25/cat,0.5", "p,t/0.25,##ing/0.5,cat"),
            ("#by hand/#t,p/cat,0.5", "cat,0.5"),
            ("a,b/1.5,2.5", "Run 3 of 10/a,b/m,s/1.5,2.5"),
            ("x,t/1.5,cat", "x, t/1.5, cat"),
            ("t,x/cat,1.5", "t   ,   x/cat , 1.5"),
            ("1.5,2.5", "# seed 7/a,b/1.5,2.5"),
            ("# seed 7/1.5", "# seed 7.0/# try 2/1.5"),
            ("# by one script/1.5", "# by another/1.5"),
            ("nan(0x10),-nan(ind)", "NAN(16),-nan"),
            ("0.1", "0.1000000000000000055511151231257827"),
        ):
            self.diff(0, ".csv", *lines(a, b))
            first, second = self.write_pair(".csv", *lines(a, b))
            self.check(0, "record", first, "-o", "golden.json")
            self.check(0, "verify", "golden.json", second)
        self.check(0, "diff", self.write("x.csv", "1.00000000000000000011"), self.write("x.npy", floats(1)))

    def test_any_two_of_several_runs_may_differ(self):
        for texts in (("1.5", "# seed 1/1.5", "# seed 2/1.5"), ("1.5,2.5", "a,b/1.5,2.5", "b,a/1.5,2.5")):
            self.check(1, "diff", *(self.write(f"{run}.csv", text) for run, text in enumerate(lines(*texts))))

    def test_lone_tables_bring_their_remarks(self):
        self.diff(1, "", {"x.csv": "# seed 1\n1.5\n"}, {"y.csv": "# seed 2\n1.5\n"})

    def test_lines_that_may_be_data_are_ambiguous(self):
        for template, a, b, cause in (
            ("{}/1.5 2.5", "train loss  val loss", "val loss  train loss", "same words in another order"),
            ("# {}/1.5 2.5", "train loss  val loss", "val loss  train loss", "same words in another order"),
            ("The model said {}/loss 0.5", "cat", "dog", "may be titles or results"),
        ):
            pair = lines(template.format(a), template.format(b))
            self.diff(2, ".txt", *pair, saying=cause)
            self.diff(0, ".txt", *pair, "--ignore", "remark*")

    def test_a_first_row_without_numbers_may_be_data(self):
        for above in ("cat,", "cat,NA", "cat,/rat,", "cat,/,"):
            pair = lines(f"{above}/dog,1.5", "dog,1.5")
            self.diff(2, ".csv", *pair, saying="a row whose numbers are missing")
            self.diff(0, ".csv", *pair, "--ignore", "remark*")
            self.check(0, "record", self.write("x.csv", pair[0]), "-o", "golden.json")
            self.check(2, "verify", "golden.json", self.write("x.csv", pair[1]))

    def test_a_type_does_not_round_payloads_away(self):
        self.diff(1, ".csv", *lines("nan(0x1)", "nan(0x2)"), "--dtype", "f32")
        self.diff(0, ".csv", *lines("nan(1),1.00000000000000000011", "nan(1),1"), "--dtype", "f32")

    def test_tolerances_are_for_floats(self):
        for status, template, a, b in (
            (1, "token,logprob/{},-1.5", "cat", "rat"),
            (1, "id,logprob/{},-1.5", 50256, 50250),
            (1, "{},-1.5", 15511210043330985984000000, 15511210043330985984000001),
            (1, "the last id: {}/loss: 0.5", 50256, 50250),
            (0, "id,logprob/7,{}", -1.5, -1.501),
            (0, "the last loss: {}/loss: 0.5", 1.5, 1.501),
            (0, "{}", "1.00000000000000000011", "1.00000000000000000022"),
        ):
            self.diff(status, ".csv", *lines(template.format(a), template.format(b)), "--rtol", "0.01")
        self.diff(1, ".csv", *lines("True,1.5", "False,1.5"), "--atol", "9")
        self.diff(1, ".csv", *lines("cat,1.5", "rat,1.5"), "--atol", "1e30", "--ulp", str(2**64 - 1))
        self.diff(1, ".csv", *lines("0.5,1/2.5,50256", "0.5,1/2.5,50250"), "--rtol", "0.01", "--slice", "1")
        self.check(1, "run", "--vary", "X=50256,50250", "--rtol", "0.01", "--", "echo", "{X}")

    def test_any_steady_output_passes(self):
        for text in ("15511210043330985984000000", "-1 18446744073709551615", "1e999", "1,234\t5", "[1, 2"):
            self.check(0, "run", "-n", "2", "--", "echo", text)

    def test_remarks_count_in_every_copy(self):
        whole = self.write("whole.csv", "# loss 1\n1.5\n")
        self.write("rank0.csv", "# loss 1\n1.5\n")
        for status, loss in ((0, 1), (1, 2)):
            self.write("rank1.csv", f"# loss {loss}\n1.5\n")
            self.check(status, "diff", whole, "rank*", "--join", "copy")
            self.check(0, "diff", "rank*", "rank*", "--join", "copy")

    def test_shards_match_columns_by_name(self):
        whole = self.write("whole.csv", "a,b\n1.5,2\n3.5,4000\n")
        self.write("rank0.csv", "b,a\n2,1.5\n")
        for status, text in (
            (0, "a,b/3.5,4000"),
            (1, "b,a/3.5,4000"),
            (1, "a,b/3.5,4001"),
            (2, "a,c/3.5,4000"),
        ):
            self.write("rank1.csv", *lines(text))
            self.check(status, "diff", whole, "rank*", "--join", "0", "--rtol", "0.01")
        self.write("part0.csv", "a,b\n1.5,2.5\n")
        whole = self.write("whole.csv", "a,b,c,d\n1.5,2.5,3.5,4.5\n")
        for status, names in ((0, "c,d"), (1, "c,e")):
            self.write("part1.csv", f"{names}\n3.5,4.5\n")
            self.check(status, "diff", whole, "part*", "--join", "1")


if __name__ == "__main__":
    unittest.main()
