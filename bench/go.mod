module github.com/loopscope/loopscope/bench

go 1.26.0
