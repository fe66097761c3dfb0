name: rtn6
