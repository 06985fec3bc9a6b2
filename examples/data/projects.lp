\ Choose among 20 projects under a budget. Some pairs gain from each other, and some compete.
Maximize
 profit:
   + 15 p1 + 24 p2 + 14 p3 + 10 p4 + 31 p5 + 20 p6
   + 28 p7 + 28 p8 + 38 p9 + 19 p10 + 12 p11 + 27 p12
   + 37 p13 + 38 p14 + 35 p15 + 28 p16 + 18 p17 + 18 p18
   + 6 p19 + 11 p20
   + [
   + 12 p1 * p10 - 22 p1 * p11 - 8 p2 * p10 - 22 p2 * p11 + 58 p3 * p4 - 16 p3 * p5
   - 22 p3 * p7 - 30 p3 * p9 - 22 p3 * p20 + 32 p4 * p6 + 12 p4 * p7 + 52 p4 * p9
   + 12 p4 * p10 - 30 p4 * p12 + 14 p4 * p13 + 58 p4 * p16 + 48 p4 * p20 - 18 p5 * p6
   + 30 p5 * p10 + 50 p5 * p12 + 56 p5 * p13 + 20 p5 * p15 - 24 p5 * p16 + 10 p6 * p7
   - 22 p6 * p10 - 8 p7 * p9 + 12 p7 * p13 + 18 p7 * p14 + 22 p7 * p15 - 30 p7 * p18
   - 14 p7 * p19 + 10 p8 * p9 + 8 p8 * p12 + 26 p8 * p15 + 48 p9 * p10 - 18 p9 * p17
   + 22 p9 * p18 + 8 p9 * p19 - 16 p10 * p12 + 16 p10 * p18 - 16 p10 * p19 - 26 p11 * p13
   - 6 p11 * p17 + 34 p11 * p18 - 16 p11 * p19 + 36 p11 * p20 - 14 p12 * p14 + 12 p12 * p16
   - 10 p12 * p19 + 12 p12 * p20 - 10 p13 * p16 + 56 p13 * p20 - 28 p14 * p15 + 50 p14 * p17
   + 18 p14 * p18 + 8 p15 * p18 - 20 p16 * p17 - 26 p16 * p18 - 16 p16 * p20 - 18 p17 * p18
   + 18 p18 * p19
   ] / 2
Subject To
 budget:
   + 51 p1 + 23 p2 + 15 p3 + 24 p4 + 30 p5 + 50 p6
   + 32 p7 + 14 p8 + 26 p9 + 40 p10 + 50 p11 + 46 p12
   + 59 p13 + 19 p14 + 54 p15 + 12 p16 + 37 p17 + 23 p18
   + 20 p19 + 42 p20
   <= 250
Binary
 p1 p2 p3 p4 p5 p6
 p7 p8 p9 p10 p11 p12
 p13 p14 p15 p16 p17 p18
 p19 p20
End
