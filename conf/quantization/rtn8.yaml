name: rtn8
