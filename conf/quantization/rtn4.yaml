name: rtn4
