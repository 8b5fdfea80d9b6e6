"""Where everything goes on the screen."""

from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.scene import Scene
from tinysql_tui.subject import NEXT_TOKEN, TRAINING
from tinysql_tui.widgets.banners import draw_banners
from tinysql_tui.widgets.footer import draw_footer
from tinysql_tui.widgets.header import draw_header
from tinysql_tui.widgets.pane import draw_pane
from tinysql_tui.widgets.strip import draw_strip, draw_tabs
from tinysql_tui.workbench import Workbench

WIDE, TALL = 120, 36  # from here up, three panes show at once
NARROWEST, SHORTEST = 40, 12


def draw_screen(canvas: Canvas, bench: Workbench) -> None:
    bench.lab.begin_frame()
    scene = bench.scene()
    if canvas.width < NARROWEST or canvas.height < SHORTEST:
        canvas.message(
            f"Too small: this needs {NARROWEST}×{SHORTEST}. q quits.", canvas.palette.warning
        )
    else:
        footer = draw_footer(canvas.part(1, 0, canvas.width - 2), bench, scene)
        alone = scene.subject.zoomed or canvas.width < WIDE or canvas.height < TALL
        draw_subject(canvas.part(0, 0, height=canvas.height - footer), scene, alone)
        if bench.subject.scroll > scene.most_scroll:
            bench.subject = bench.subject.but(scroll=scene.most_scroll)
    bench.lab.end_frame()


def draw_subject(canvas: Canvas, scene: Scene, alone: bool) -> None:
    """All but the footer. `alone` shows only the focused pane."""
    top = canvas.part(1, 0, canvas.width - 2)
    draw_header(top, scene)
    draw_strip(top.part(0, 1, height=2), scene)
    draw_tabs(top.part(0, 3, height=1), scene.subject)
    panes = canvas.part(0, 4 + draw_banners(top.part(0, 4), scene))
    if alone:
        draw_pane(panes, scene, scene.subject.pane)
        return
    left, upper = panes.width // 2, round(panes.height * 0.57)
    draw_pane(panes.part(0, 0, left, upper), scene, TRAINING)
    draw_pane(panes.part(left, 0, height=upper), scene, NEXT_TOKEN)
    draw_pane(panes.part(0, upper), scene, scene.subject.lower_pane)
