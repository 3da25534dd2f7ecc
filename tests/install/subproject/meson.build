project('uses-devbuf', 'c')

executable('quickstart', 'quickstart.c', dependencies: dependency('devbuf'))
