"""Headers in the forms that motion capture and biosignal tools save. All values are invented."""

import pytest

VICON = (
    "Trajectories\n100\n,,Ann:elbow,,Ann:wrist,,\nFrame,Sub Frame,X,Y,X,Y\n,,mm,mm,mm,mm\n1,0,1,2,3,4\n2,0,5,1,0,2\n\n"
)
HEADERS = {
    "vicon": (VICON, "elbow_X elbow_Y wrist_X wrist_Y"),
    "deeplabcut with two animals": (
        "scorer,n,n,n,n\nindividuals,a,a,b,b\nbodyparts,paw,paw,paw,paw\ncoords,x,y,x,y\n0,1,2,3,4\n1,5,1,0,2\n",
        "a_x a_y b_x b_y",
    ),
    "a point named like a role": (
        "scorer,n,n,n,n\nbodyparts,target,target,paw,paw\ncoords,x,y,x,y\n0,1,2,3,4\n1,5,1,0,2\n",
        "target_x target_y paw_x paw_y",
    ),
    "numbered markers": (
        "A\tB\tC\tD\tE\tF\n50\t50\t2\t2\tmm\t1\nFrame#\tTime\t7\t\t8\t\n\t\tX1\tY1\tX2\tY2\n"
        "1\t0\t1\t2\t3\t4\n2\t0.02\t5\t1\t0\t2\n",
        "7_X 7_Y 8_X 8_Y",
    ),
    "motive": (
        "Format Version,1.23,Take Name,t,Capture Frame Rate,120\n\n,Type,Marker,Marker,Marker,Marker\n"
        ",Name,hip,hip,toe,toe\n,ID,A1,A1,B7,B7\n,,Position,Position,Position,Position\n"
        "Frame,Time (Seconds),X,Y,X,Y\n0,0,1,2,3,4\n1,0.01,5,1,0,2\n",
        "hip_X hip_Y toe_X toe_Y",
    ),
    "merged cells": ("Study,pilot\ntime,acc,,gyro,\n,x,y,x,y\n0,1,2,3,4\n1,5,1,0,2\n", "acc_x acc_y gyro_x gyro_y"),
    "commas in numbers": (
        "uptime;a;b;c;d\n762,945,320,000,000,000;1;2;3;4\n762,945,320,020,000,000;5;1;0;2\n",
        "a b c d",
    ),
    "units tell apart": ("x,y,x,y\ng,g,dps,dps\n1,2,3,4\n5,1,0,2\n", "x_g y_g x_dps y_dps"),
    "opensim": (
        "Coordinates\nversion=1\nnRows=2\ninDegrees=yes\n\nUnits are S.I. units (second, meters, Newtons, ...)\n\n"
        "endheader\ntime\ta\tb\tc\td\n      0.00\t     1.0\t 2.0\t 3.0\t 4.0\n      0.01\t     5.0\t 1.0\t 0.0\t 2.0\n",
        "a b c d",
    ),
    "shimmer": (
        '"sep=\t"\nS_Timestamp_Unix_CAL\ta\tb\tc\td\t\nms\tmV\tmV\tmV\tmV\t\n1.9E12\t1\t2\t3\t4\t\n'
        "1.90000000001E12\t5\t1\t0\t2\t\n",
        "a b c d",
    ),
}


@pytest.mark.parametrize("form", HEADERS)
def test_a_header_of_several_rows_names_each_channel_once(table, form):
    text, names = HEADERS[form]
    found = table(text)
    assert (found.channels, found.sequences[0].tolist()) == (tuple(names.split()), [[1, 2, 3, 4], [5, 1, 0, 2]])
