- topology: leaves
  tree:
    switches:
      - {switch: top, children: "left,right"}
      - {switch: left, nodes: "n[00-07]"}
      - {switch: right, nodes: "n[08-15]"}
- topology: single
  tree:
    switches:
      - {switch: all, nodes: "n[00-15]"}
