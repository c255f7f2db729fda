* Makes weighted.sav and weighted.por: pspp weighted.sps.
DATA LIST LIST /REMARK (A300) X (F8.0) TAG (A20) Y (F8.0) AGE (F8.0) N (F8.0).
BEGIN DATA
a 0 p 1 30 2
b 0 p 5 98 1
c 1 q 2 50 1
d 1 q 8 60 3
END DATA.
VARIABLE LABELS X 'Treated' /TAG 'A longer label'.
MISSING VALUES AGE (97 THRU 99, -1).
WEIGHT BY N.
SAVE OUTFILE='weighted.sav'.
EXPORT OUTFILE='weighted.por' /DROP=REMARK.
